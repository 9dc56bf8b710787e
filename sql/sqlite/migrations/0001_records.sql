-- Instants are ticks of 100 ns since 1970. IDs are lower-case UUID text.

CREATE TABLE scopes (
    scope INTEGER PRIMARY KEY,
    fields TEXT NOT NULL UNIQUE,  -- The six scope fields as a JSON array, so that null equals only null.
    epoch INTEGER NOT NULL DEFAULT (random()),
    slots INTEGER NOT NULL DEFAULT 0,
    wordings INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE records (
    record INTEGER PRIMARY KEY,
    experience_id TEXT NOT NULL UNIQUE,
    scope INTEGER NOT NULL REFERENCES scopes,
    source_run_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    status TEXT NOT NULL,
    reuse_confidence REAL NOT NULL CHECK (reuse_confidence BETWEEN 0 AND 1),
    supporting_validations INTEGER NOT NULL CHECK (supporting_validations >= 0),
    contradictions INTEGER NOT NULL CHECK (contradictions >= 0),
    revision INTEGER NOT NULL CHECK (revision >= 0),
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    -- Derived from the payload and the note, so that a search reads neither.
    lesson INTEGER NOT NULL,
    has_fix INTEGER NOT NULL,
    model_authored INTEGER NOT NULL,
    metadata TEXT NOT NULL
);
CREATE INDEX records_by_age ON records (scope, created_at DESC, experience_id);
CREATE INDEX records_by_status ON records (scope, status, created_at DESC, experience_id);
CREATE INDEX records_by_task ON records (scope, task_id, status, created_at DESC, experience_id);

CREATE TABLE payloads (
    record INTEGER PRIMARY KEY REFERENCES records,
    words TEXT NOT NULL DEFAULT '[]',  -- What the listing's search finds it by, as a JSON array.
    note BLOB,
    payload BLOB NOT NULL
);

CREATE TABLE lifecycle_events (
    event_id TEXT PRIMARY KEY,
    record INTEGER NOT NULL REFERENCES records,
    prior_status TEXT,
    current_status TEXT NOT NULL,
    reason TEXT NOT NULL,
    producer TEXT NOT NULL,
    occurred_at INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL,
    applied_revision INTEGER NOT NULL,
    actor TEXT,
    UNIQUE (record, applied_revision)
);

CREATE TABLE injections (
    record INTEGER PRIMARY KEY REFERENCES records,
    last_injected_at INTEGER NOT NULL,
    injection_count INTEGER NOT NULL
);

-- How the runs with one set of steps ended.
CREATE TABLE lessons (
    scope INTEGER NOT NULL,
    lesson INTEGER NOT NULL,
    verified INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    PRIMARY KEY (scope, lesson)
) WITHOUT ROWID;

-- Eligible records that repeat each other share one wording, whose head is the best of them.
CREATE TABLE wordings (
    scope INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    key BLOB NOT NULL,
    terms TEXT NOT NULL,
    head INTEGER NOT NULL REFERENCES records,
    lent_until INTEGER,  -- Set if the head is another scope's record.
    PRIMARY KEY (scope, slot),
    UNIQUE (scope, key)
) WITHOUT ROWID;

CREATE TABLE copies (
    scope INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    record INTEGER NOT NULL REFERENCES records,
    PRIMARY KEY (scope, slot, record)
) WITHOUT ROWID;
CREATE INDEX copies_by_record ON copies (record);

-- Bit n of a block says whether the wording in slot 8192 * block + n holds the term.
CREATE TABLE postings (
    scope INTEGER NOT NULL,
    term TEXT NOT NULL,
    block INTEGER NOT NULL,
    bits BLOB NOT NULL,
    UNIQUE (scope, term, block)
);
