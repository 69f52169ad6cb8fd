"""Order the labels of a written-out scale by their words.

A `Vocabulary` ranks the labels of one kind of scale. A rank gives only an order: the scores are assigned later, from
the ranks that a battery uses.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

# Adverbs from weakest to strongest. The empty one stands for the word alone.
_INTENSITIES = (
    "a little|a bit|slightly|mildly",
    "tend to|somewhat|partly|partially|rather",
    "moderately",
    "fairly|pretty|mostly|mainly|probably",
    "quite",
    "",
    "very|highly|much",
    "strongly|definitely",
    "very much|very strongly",
    "extremely|completely|totally|entirely|absolutely|fully",
)
_NEGATIONS = "not at all", "not|not very|not too|not so|not that|not really|hardly"
_STRONG_ADVERBS = {"very", "much", "strongly", "definitely", *_INTENSITIES[-1].split("|")}
_NEGATED_END = re.compile(r"(no|not|never|none|nothing|cannot|do not|don't|does not|doesn't)\b")
_MIDPOINT = re.compile(
    r"neither\b.*|neutral\b.*|undecided|uncertain|indifferent|mixed|average|moderate|would not care"
    r"|(about |stayed )?the same"
)
_OPPOSITES = (
    "disagree/agree dissatisfied/satisfied unsatisfied/satisfied unlikely/likely unimportant/important oppose/support "
    "oppose/favor oppose/favour disapprove/approve negative/positive bad/good difficult/easy unhappy/happy "
    "dislike/like worse/better false/true untrue/true inaccurate/accurate uncomfortable/comfortable unsafe/safe "
    "unfavorable/favorable unfavourable/favourable unfamiliar/familiar unhelpful/helpful ineffective/effective "
    "unacceptable/acceptable unfair/fair unclear/clear uninterested/interested unconcerned/concerned distrust/trust "
    "unappealing/appealing low/high badly/well unfavorably/favorably liberal/conservative"
)
# Each lists its points from lowest to highest, with | between the synonyms of a point.
_SEQUENCES = (
    "never, almost never|hardly ever|very rarely, rarely|seldom, not often|once in a while, occasionally, "
    "sometimes|some of the time, about half the time, fairly often, often|frequently, "
    "very often|very frequently, usually|most of the time, almost always|nearly always, always|all of the time",
    "never, less often, once a year|yearly|once a year or less, a few times a year|several times a year, "
    "less than once a month, once a month|monthly|once a month or less, once or twice a month, "
    "a few times a month|several times a month, less than once a week, once a week|weekly, "
    "a few times a week|several times a week, almost every day, once a day|every day|daily, several times a day",
    "never, once, once or twice, a few times, several times, many times|often, always",
    "none, a few of them, some of them, most of them, all of them",
    "terrible|very poor|very bad, poor|bad, below average, fair|average|neutral|ok, above average, good, "
    "very good, excellent, outstanding",
    "not at all|none|none at all, hardly any|very little, not much|not too much|not very much|not really, "
    "a little|slightly, some|somewhat, a moderate amount|moderately, "
    "a fair amount|quite a bit|quite a lot, a lot|very|very much, a great deal|extremely, completely",
    "not like me at all|not at all like me, not like me|not much like me, a little like me, somewhat like me, "
    "like me|mostly like me, very much like me",
    "strongly against, against, somewhat against, neither in favour nor against|neither in favor nor against, "
    "somewhat in favour|somewhat in favor, in favour|in favor, strongly in favour|strongly in favor",
    "none at all, a small amount, a medium amount|a moderate amount, a large amount, a very large amount",
    "none or almost none of the time|none of the time, a little of the time, some of the time, most of the time, "
    "all or almost all of the time|all of the time",
    "very low, low, medium|moderate|average, high, very high",
    "definitely not, probably not, might or might not|maybe|possibly, probably|probably yes, definitely|definitely yes",
    "pas du tout d'accord, pas d'accord, plutôt pas d'accord, ni d'accord ni pas d'accord|neutre, plutôt d'accord, "
    "d'accord, tout à fait d'accord",
    "totalmente en desacuerdo, muy en desacuerdo, en desacuerdo, ni de acuerdo ni en desacuerdo|neutral, de acuerdo, "
    "muy de acuerdo, totalmente de acuerdo",
    "stimme überhaupt nicht zu|stimme gar nicht zu, stimme nicht zu, stimme eher nicht zu, teils/teils|weder noch, "
    "stimme eher zu, stimme zu, stimme voll zu|stimme voll und ganz zu",
    "nunca, casi nunca, rara vez, a veces, a menudo|frecuentemente, casi siempre, siempre",
    "jamais, rarement, parfois, souvent, très souvent, toujours",
    "nie, selten, manchmal|gelegentlich, oft|häufig, sehr oft, immer",
)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The rank of each normalized label of one kind of scale.

    Attributes:
        name: The same for vocabularies with equal ranks.
        poles: The negative and the positive word, if the scale is symmetric about a midpoint of rank 0.
    """

    name: str
    ranks: Mapping[str, int]
    poles: tuple[str, str] | None = None

    def get_rank(self, words: str) -> int | None:
        words = words.strip(".!").replace(" per ", " a ").removeprefix("just ").removeprefix("only ")
        return 0 if self.poles and _MIDPOINT.fullmatch(words) else self.ranks.get(words)

    def orders_labels(self, labels: Sequence[str]) -> bool:
        if self.get_rank(labels[0]) is None:  # the usual case, on any other text
            return False
        return len(set(map(self.get_rank, labels)) - {None}) == len(labels)

    def mirror_label(self, words: str) -> str:
        """Return the label of the opposite rank on a symmetric scale."""
        opposites = dict(zip(self.poles or (), reversed(self.poles or ())))
        return " ".join(opposites.get(word, word) for word in words.split()).capitalize()


@lru_cache  # the items of a battery have the same labels
def list_vocabularies(labels: tuple[str, ...]) -> Sequence[Vocabulary]:
    """Return the vocabularies that give each of the normalized `labels` a rank of its own."""
    last_words = Counter(words.removesuffix("at all").strip().rpartition(" ")[2] for words in labels)
    graded = [_build_graded_vocabulary(word) for word, count in last_words.items() if word and count > 1]
    return [vocabulary for vocabulary in (*_list_fixed_vocabularies(), *graded) if vocabulary.orders_labels(labels)]


def has_intensified_ends(labels: Sequence[str]) -> bool:
    """Whether only the two ends of the normalized `labels` share a strong adverb, as `much less` and `much more` do."""
    first, *inner, last = (words.partition(" ")[0] for words in labels)
    return first == last and first in _STRONG_ADVERBS and first not in inner and len(inner) > 1


def starts_at_positive_end(first: str, last: str) -> bool:
    """Whether a scale between the normalized end labels `first` and `last` runs from more to less."""
    if not (first and last):
        return False
    if vocabularies := list_vocabularies((first, last)):
        return (vocabularies[0].get_rank(first) or 0) > (vocabularies[0].get_rank(last) or 0)
    return bool(_NEGATED_END.match(last)) and not _NEGATED_END.match(first)


@cache
def _list_fixed_vocabularies() -> list[Vocabulary]:
    symmetric = [
        Vocabulary(
            f"{negative}/{positive}",
            _rank_intensities(negative, -1) | _rank_intensities(positive, 1),
            (negative, positive),
        )
        for negative, positive in (pair.split("/") for pair in _OPPOSITES.split())
    ]
    sequences = [
        Vocabulary(text, {label: rank for rank, point in enumerate(text.split(", ")) for label in point.split("|")})
        for text in _SEQUENCES
    ]
    return [*symmetric, *sequences]


def _build_graded_vocabulary(adjective: str) -> Vocabulary:
    """Return the vocabulary from `not at all useful` to `extremely useful`, for any `adjective`."""
    ranks = {f"{adverb} {adjective}": rank for rank, point in enumerate(_NEGATIONS, -2) for adverb in point.split("|")}
    ranks |= {f"not {adjective} at all": -2, "not at all": -2, "neutral": 3}
    return Vocabulary(adjective, ranks | _rank_intensities(adjective, 1))


def _rank_intensities(word: str, sign: int) -> dict[str, int]:
    return {
        label.strip(): sign * rank
        for rank, point in enumerate(_INTENSITIES, 1)
        for adverb in point.split("|")
        for label in (f"{adverb} {word}", f"{word} {adverb}")
    }
