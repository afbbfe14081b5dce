"""Both sides' episodes of one case."""

from dataclasses import dataclass
from functools import cached_property

from upshift.differ.drift.kinds import Feature
from upshift.differ.drift.tally import Schemas, Tally, tally
from upshift.differ.drift.values import Column, disagreements
from upshift.episode import Episode
from upshift.setup import Setup


@dataclass
class Pair:
    baseline: list[Episode]
    candidate: list[Episode]
    schemas: tuple[Schemas, Schemas] = ({}, {})
    same_input: bool = True
    """Whether both sides were given the same prompt and tools."""

    @property
    def split(self) -> int:
        return len(self.baseline)

    @cached_property
    def tallies(self) -> list[Tally]:
        sides = zip((self.baseline, self.candidate), self.schemas, strict=True)
        return [tally(episode, schemas) for episodes, schemas in sides for episode in episodes]

    @cached_property
    def columns(self) -> dict[Feature, Column]:
        return disagreements([*self.baseline, *self.candidate], self.tallies)

    @property
    def explained(self) -> set[str]:
        """The kinds that differ because of how the two sides were run, whatever the model does."""
        before, after = (
            {turn.endpoint for episode in side for turn in episode.turns if turn.endpoint}
            for side in (self.baseline, self.candidate)
        )
        if before and after and before != after:
            return {"input_tokens", "thinking_first"}
        return set() if self.same_input else {"input_tokens"}


def schemas_of(setup: Setup | None) -> Schemas:
    functions = setup.functions if setup else {}
    return {name: f["parameters"] for name, f in functions.items() if isinstance(f.get("parameters"), dict)}
