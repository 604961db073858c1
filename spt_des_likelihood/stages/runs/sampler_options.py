"""The options that our stages add to CosmoSIS's emcee and multinest samplers."""

import secrets
from typing import Annotated, Any, Literal

from pydantic import Field

from spt_des_likelihood.dataset.documents import AnyCase, Schema, validated
from spt_des_likelihood.inference.convergence import LEAST_EFFECTIVE_SIZE
from spt_des_likelihood.inference.sampler import EFFECTIVE_SIZE, WALKERS, Goal
from spt_des_likelihood.stages.ini_checks import given_options, refuse_near_misses

_STRETCH_WALKERS = 64


class GuidedOptions(Schema):
    effective_size: Annotated[int, Field(ge=LEAST_EFFECTIVE_SIZE, le=1_000_000)] = EFFECTIVE_SIZE
    walkers: Annotated[int, Field(ge=4, le=10_000)] = WALKERS
    #: The most steps. Reaching it ends the run, converged or not.
    samples: Annotated[int, Field(ge=1)] | None = None
    #: A negative one, as MultiNest has it, asks for a fresh seed.
    seed: Annotated[int, Field(lt=2**63)] = -1

    @property
    def goal(self) -> Goal:
        return Goal(self.effective_size, self.walkers, self.samples)

    def new_seed(self) -> int:
        return self.seed if self.seed >= 0 else secrets.randbits(31)


class _Choices(Schema):
    moves: Annotated[Literal["guided", "stretch"] | None, AnyCase] = None
    finish: bool = True


def guided_options(ini: Any, sampler: str) -> GuidedOptions | None:
    """None if that sampler is to take no guided steps.

    emcee makes stretch moves if the ini has their scale `a`, or asks for a number of `samples`.
    """
    if sampler not in ("emcee", "multinest"):
        return None
    if ini.has_section(sampler):
        names = [name for name, _ in ini.items(sampler, raw=True, defaults=False)]
        refuse_near_misses(sampler, names, [*GuidedOptions.model_fields, *_Choices.model_fields])
    choices = validated(_Choices, given_options(ini, sampler, _Choices.model_fields), f"[{sampler}]")
    given = given_options(ini, sampler, GuidedOptions.model_fields)
    if sampler == "multinest":
        is_guided = choices.finish
    else:
        has_scale = bool(ini.get(sampler, "a", fallback=""))
        is_guided = choices.moves == "guided" if choices.moves else not (has_scale or "samples" in given)
    if seed := ini.get(sampler, "random_seed", fallback=""):
        given["seed"] = seed
    return validated(GuidedOptions, given, f"[{sampler}]") if is_guided else None


def stretch_walkers(ini: Any, parameters: int) -> int:
    """Stretch moves need at least two walkers for each parameter."""
    return ini.getint("emcee", "walkers", fallback=max(_STRETCH_WALKERS, 2 * parameters + 2))
