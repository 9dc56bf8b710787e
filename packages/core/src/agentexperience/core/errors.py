"""What this library raises. No message holds captured content."""


class ExperienceError(Exception):
    """The root of every error raised by this library."""


class UsageError(ExperienceError, ValueError):
    """An argument or a setting is wrong. The message says which, and what would be right."""


class FormatError(ExperienceError, ValueError):
    """Stored or imported data is not in the expected format."""


class StoreError(ExperienceError):
    """The store could not be reached, or failed."""


class MissingPackageError(ExperienceError, ImportError):
    """A feature needs a part that is not installed."""

    def __init__(self, feature: str, extra: str | None = None) -> None:
        target = f'".[{extra}]"' if extra else "."
        super().__init__(
            f"{feature} is not installed: run `pip install {target}` in a clone of AgentExperience"
        )
