-- A lent record is posted in its recipient's index too, under wordings that no other record shares. Such a
-- wording's key is the record's ID and a number, 0 for the whole request. `lent_until` is its grant's expiry.
CREATE INDEX wordings_by_lapse ON wordings (scope, lent_until) WHERE lent_until IS NOT NULL;
CREATE INDEX wordings_by_loan ON wordings (head, scope) WHERE lent_until IS NOT NULL;

CREATE TRIGGER loan_shortened AFTER UPDATE ON grants WHEN old.revoked_at IS NULL BEGIN
    UPDATE wordings SET lent_until = iif(new.revoked_at IS NULL, new.expires_at, 0)
     WHERE head = new.record AND scope = new.recipient AND lent_until IS NOT NULL;
    UPDATE scopes SET epoch = random() WHERE scope = new.recipient;
END;

-- A recipient holds the vectors of what it borrows among its own.
CREATE TRIGGER loan_posted AFTER INSERT ON wordings WHEN new.lent_until IS NOT NULL BEGIN
    INSERT INTO vector_changed SELECT new.scope, record FROM vectors WHERE record = new.head;
END;
CREATE TRIGGER loan_withdrawn AFTER DELETE ON wordings WHEN old.lent_until IS NOT NULL BEGIN
    INSERT INTO vector_changed SELECT old.scope, record FROM vectors WHERE record = old.head;
END;
CREATE TRIGGER lent_vector_added AFTER INSERT ON vectors BEGIN
    INSERT INTO vector_changed SELECT DISTINCT scope, head FROM wordings WHERE head = new.record AND lent_until IS NOT NULL;
END;
CREATE TRIGGER lent_vector_replaced AFTER UPDATE ON vectors BEGIN
    INSERT INTO vector_changed SELECT DISTINCT scope, head FROM wordings WHERE head = new.record AND lent_until IS NOT NULL;
END;
CREATE TRIGGER lent_vector_removed AFTER DELETE ON vectors BEGIN
    INSERT INTO vector_changed SELECT DISTINCT scope, head FROM wordings WHERE head = old.record AND lent_until IS NOT NULL;
END;
