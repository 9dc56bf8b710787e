import json
from contextlib import nullcontext

import pytest

from tools.conformance.__main__ import implemented, main
from tools.conformance.cases import expect
from tools.testdb import UnavailableError

NEEDS = {"embedding-write": pytest.mark.pgvector, "vector-search": pytest.mark.pgvector}


@pytest.mark.postgres
@pytest.mark.parametrize("family", [pytest.param(each, marks=NEEDS.get(each, ())) for each in implemented()])
def test_every_shared_case_passes(fixtures, family, capsys, request):
    status = main(
        [str(fixtures / "conformance"), family], lambda: nullcontext(request.getfixturevalue("postgres"))
    )

    report = capsys.readouterr().out
    assert status == 0, report
    assert report.endswith(" passed, 0 failed, 0 skipped\n")


def test_without_a_server_its_cases_are_skipped_with_the_reason(fixtures, capsys):
    def no_server():
        raise UnavailableError("no PostgreSQL was found")

    assert main([str(fixtures / "conformance"), "search"], no_server) == 0

    *skips, _, total = capsys.readouterr().out.splitlines()
    assert total == f"0 passed, 0 failed, {len(skips)} skipped"
    assert {line.partition(": ")[2] for line in skips} == {"no PostgreSQL was found"}


def test_a_mismatch_fails_the_run_and_an_unknown_family_is_skipped(tmp_path, capsys):
    (tmp_path / "future" / "one").mkdir(parents=True)
    (tmp_path / "error-class").mkdir()
    cases = [{"error": "exit 1", "class": "exit 1"}, {"error": "exit 1", "class": "exit 2"}]
    (tmp_path / "error-class" / "cases.json").write_text(json.dumps(cases))

    assert main([str(tmp_path)]) == 1
    assert capsys.readouterr().out.splitlines() == [
        "FAILED error-class/cases[1]: AssertionError: $: at character 5, expected 'exit 2', got 'exit 1'",
        "error-class: 1 passed, 1 failed, 0 skipped",
        "future: 0 passed, 0 failed, 1 skipped",
        "1 passed, 1 failed, 1 skipped",
    ]


def test_a_family_with_no_cases_fails(tmp_path):
    (tmp_path / "encoding").mkdir()

    assert main([str(tmp_path)]) == 1


@pytest.mark.parametrize(
    ("folder", "families", "cause"),
    [("absent", [], "is not a folder"), ("", [], "holds none of"), ("", ["typo"], "no family named typo")],
)
def test_a_wrong_folder_or_family_is_named(tmp_path, capsys, folder, families, cause):
    with pytest.raises(SystemExit, match="2"):
        main([str(tmp_path / folder), *families])

    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("actual", "expected"),
    [(1, 1.0), (1, True), ({"b": None}, {}), ([1, 2], [2, 1]), ([1], [1, 1]), ("1", 1)],
)
def test_comparison_tells_apart_what_json_does(actual, expected):
    with pytest.raises(AssertionError, match=r"^\$\.a"):
        expect({"a": actual}, {"a": expected})


def test_a_tolerance_applies_to_numbers_within_it():
    expect([1, 0.5], [1.0, 0.5001], 1e-3)
    with pytest.raises(AssertionError):
        expect(0.5, 0.51, 1e-3)
