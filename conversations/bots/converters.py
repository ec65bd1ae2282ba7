from costs.converters import LinkedText

UNNAMED = "-"


class AppName(LinkedText):
    """Any app's name as one part of a path. A dash stands for the app with no name."""

    regex = "[^/]+"

    def to_python(self, value: str) -> str:
        return "" if value == UNNAMED else super().to_python(value)

    def to_url(self, value: str) -> str:
        return "%2D" if value == UNNAMED else super().to_url(value) or UNNAMED
