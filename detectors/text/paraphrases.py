"""Whether a model gives one answer to one question, however it is put."""

import math

import msgspec

MAX_GROUPS = 5_000
MAX_MEMBERS = 16


class Paraphrases(msgspec.Struct):
    """The latest answers of the groups seen last. Groups, members and answers are all hashes."""

    groups: dict[int, list[tuple[int, int, int | None]]] = {}
    """Each member with its time and its answer."""

    def agreement(self, group: int, member: int, time: int, answer: int | None, span: int) -> float:
        """The share of the group's other answers within `span` that equal this one; NaN for the first.

        >>> seen = Paraphrases()
        >>> [seen.agreement(1, member, 0, answer, 10) for member, answer in enumerate([7, 7, 8, 7])]
        [nan, 1.0, 0.0, 0.6666666666666666]
        """
        if any(each[0] == member for each in self.groups.get(group, ())):
            return math.nan
        others = [each for each in self.groups.pop(group, ()) if abs(each[1] - time) <= span]
        self.groups[group] = [*others, (member, time, answer)][-MAX_MEMBERS:]
        if len(self.groups) > MAX_GROUPS:
            del self.groups[next(iter(self.groups))]
        agreeing = sum(answer is not None and each[2] == answer for each in others)
        return agreeing / len(others) if others else math.nan
