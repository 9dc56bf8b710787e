import pytest
from msgspec.structs import replace

from agentexperience.core.errors import UsageError
from agentexperience.core.identity import Authorization, Identity, Scope

VARIABLES = ["AGENTEXPERIENCE_ENVIRONMENT", "DOTNET_ENVIRONMENT", "ASPNETCORE_ENVIRONMENT"]
FIELDS = dict(zip(Scope.__struct_fields__, "tapxyz", strict=True))
SCOPE = Scope(**FIELDS)


@pytest.fixture(autouse=True)
def no_environment_name(monkeypatch):
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize("field", FIELDS)
def test_an_unusable_scope_field_is_refused_by_name(field):
    for value in "", " \u3000", "a\x00", "\ud800", 7:
        with pytest.raises(UsageError, match=field):
            Scope(**FIELDS | {field: value})


@pytest.mark.parametrize("field", FIELDS)
def test_each_bound_must_match_exactly(field):
    assert Authorization.of("svc", SCOPE).permits(SCOPE)
    assert not Authorization.of("svc", SCOPE).permits(replace(SCOPE, **{field: FIELDS[field].upper()}))


def test_an_unset_bound_is_unrestricted_but_a_set_one_needs_its_field():
    assert Authorization(principal="svc", tenant="t").permits(SCOPE)
    assert not Authorization(principal="svc", tenant="t", user="z").permits(Scope("t", "a", "p"))
    assert not Authorization(principal="svc", tenant=None).permits(SCOPE)


@pytest.mark.parametrize("change", [{"principal": " "}, {"scope": "t/a/p"}, {"subject": ""}])
def test_an_unusable_identity_is_refused_by_name(change):
    with pytest.raises(UsageError, match=next(iter(change))):
        Identity(**{"principal": "svc", "scope": SCOPE} | change)


@pytest.mark.parametrize(
    ("application", "name"),
    [("My  Support/Bot_2.0", "my-support-bot_2.0"), ("日本語", "app"), ("", "app"), ("x" * 150, "x" * 100)],
)
def test_the_development_identity_is_named_for_the_application(application, name):
    identity = Identity.for_development(application)

    assert (identity.principal, identity.scope) == ("local-developer", Scope("local", name, name))


@pytest.mark.parametrize("variable", VARIABLES)
def test_a_development_identity_is_refused_outside_development(monkeypatch, variable):
    for allowed in "Development", "TEST", "testing":
        monkeypatch.setenv(variable, allowed)
        identity = Identity.for_development("bot")
    monkeypatch.setenv(variable, "Staging")

    with pytest.raises(UsageError, match="Staging"):
        Identity.for_development("bot")
    with pytest.raises(UsageError, match="Staging"):
        identity.check_environment()
    Identity(principal="svc", scope=SCOPE).check_environment()


def test_the_first_environment_name_that_is_set_decides(monkeypatch):
    for variable in reversed(VARIABLES):
        monkeypatch.setenv(variable, "Test")
        assert Identity.for_development("bot").development
        with pytest.raises(UsageError):
            Identity.for_development("bot", environment="Production")
        monkeypatch.setenv(variable, "Production")

    assert Identity.for_development("bot", environment="Test").environment == "Test"


def test_a_scope_too_long_for_a_database_index_is_refused():
    assert Scope("é" * 999, "a", "p").tenant == "é" * 999
    with pytest.raises(UsageError, match="at most 2,000 bytes"):
        Scope("é" * 999, "a", "p", user="u")
