"""Running a conversation turn by turn under a candidate."""


class Outcome: ...


class Replay: ...
