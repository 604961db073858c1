"""An ini file's pipeline, as a posterior for the fits and samplers in `inference`."""

import configparser
import io
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from cosmosis.datablock import BlockError
from cosmosis.runtime import Inifile, Parameter, logs
from cosmosis.runtime.module import SetupError

from spt_des_likelihood.blinding.offsets import Blinding, name_of
from spt_des_likelihood.cosmology.parameters import COSMOLOGY, cosmology_from
from spt_des_likelihood.cosmology.power.design import MIN_OMCH2
from spt_des_likelihood.dataset.documents import validated
from spt_des_likelihood.dataset.variants import Variant
from spt_des_likelihood.errors import ImpossiblePoint, InputError
from spt_des_likelihood.inference.posterior import Point
from spt_des_likelihood.inference.trials import Target
from spt_des_likelihood.numerics.arrays import Floats
from spt_des_likelihood.observables.correlation import least_eigenvalue
from spt_des_likelihood.parameters import Parameters
from spt_des_likelihood.stages.block import AVERAGE_PROFILES, LIKELIHOODS, REJECTION
from spt_des_likelihood.stages.ini_files import priors_in, values_in
from spt_des_likelihood.stages.internals import GuardedPipeline

if TYPE_CHECKING:
    from spt_des_likelihood.mocks.draw import Mock

#: Entries by "section.name", as on CosmoSIS's command line.
Overrides = Mapping[str, object]

#: The walls of `FitPosterior` begin this far from a singular correlation matrix, and from the least omch2.
_WALL_EIGENVALUE, _WALL_OMCH2 = 0.2, 0.005


def dataset_override(
    folder: Path | None, key: Path | None = None, plugins: Iterable[Path] = ()
) -> dict[str, str]:
    """The changes to an ini file that --dataset, --key and --plugins stand for."""
    paths = {
        "DEFAULT.dataset": folder,
        "DEFAULT.blinding_key": key,
        "DEFAULT.plugins": " ".join(map(str, plugins)),
    }
    return {option: str(path).replace("%", "%%") for option, path in paths.items() if path}


def keyed(overrides: Overrides | None) -> dict[tuple[str, str], str]:
    result = {}
    for key, value in (overrides or {}).items():
        section, _, name = key.partition(".")
        if not name:
            raise InputError(f"'{key}' must have the form section.name")
        result["DEFAULT" if section.lower() == "default" else section, name.lower()] = str(value)
    return result


@contextmanager
def quietly(source: object) -> Iterator[None]:
    """Silence CosmoSIS, and report its complaints as our own."""
    logs.set_verbosity("muted")
    try:
        with redirect_stdout(io.StringIO()):
            yield
    except (configparser.Error, SetupError, BlockError, ValueError) as error:
        raise InputError(f"{source}: {str(error).removeprefix('error: ')}") from None


def read_ini(ini: Path, options: Overrides | None = None) -> Any:
    with quietly(ini):
        return Inifile(str(ini), override=keyed(options))


def read_variant(ini: Path, options: Overrides | None = None) -> Variant:
    settings = read_ini(ini, options)
    given = {name: settings.get("DEFAULT", name, fallback="") for name in Variant.model_fields}
    return validated(Variant, {name: text for name, text in given.items() if text}, "[DEFAULT]")


def read_prior(ini: Path, options: Overrides | None = None, values: Overrides | None = None) -> list[Any]:
    """CosmoSIS's parameters for `ini`, without setting up its modules."""
    settings = read_ini(ini, options)
    with quietly(ini):
        priors = priors_in(settings.get("pipeline", "priors", fallback="").split())
        return Parameter.load_parameters(values_in(settings.get("pipeline", "values")), priors, keyed(values))


def values_of(prior: list[Any], generator: np.random.Generator | None = None) -> dict[str, dict[str, float]]:
    """The starting values or, with a `generator`, a draw from the prior."""
    values: dict[str, dict[str, float]] = {}
    for each in prior:
        value = each.start
        if generator and each.is_varied():
            value = each.denormalize_from_prior(generator.random())
        values.setdefault(each.section.lower(), {})[each.name] = float(value)
    return values


def build_pipeline(ini: Path, options: Overrides | None = None, values: Overrides | None = None) -> Any:
    settings = read_ini(ini, options)
    with quietly(ini):
        return GuardedPipeline(settings, override=keyed(values))


class PipelinePosterior(Target):
    """In true values, even if the pipeline is blinded, so that no result depends on the key.

    Its derived values are blinded, and so are its rows, which are those of an emcee chain.
    """

    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline
        self.names = [str(parameter).lower() for parameter in pipeline.varied_params]
        self.low, self.high = pipeline.min_vector().astype(float), pipeline.max_vector().astype(float)
        self.start = pipeline.start_vector().astype(float)
        extra = [name.lower() for name in pipeline.output_names()[len(self.names) :]]
        self._derived = [place for place, name in enumerate(extra) if name not in self.names]
        self.derived_names = [extra[place] for place in self._derived]
        self._ours, self._varied = pipeline.our_likelihoods, list(map(name_of, pipeline.varied_params))

    @classmethod
    def of_ini(cls, ini: Path, options: Overrides | None = None, values: Overrides | None = None) -> Self:
        pipeline = build_pipeline(ini, options, values)
        if not pipeline.varied_params:
            raise InputError(f"{ini}: the pipeline needs at least one varied parameter")
        return cls(pipeline)

    @classmethod
    def of_mock(cls, mock: "Mock", ini: Path, options: Overrides, values: Overrides | None = None) -> Self:
        """For a mock that we have drawn ourselves, whose results need no blinding."""
        with tempfile.TemporaryDirectory() as folder:
            mock.write(folder)
            options = {**options, **dataset_override(Path(folder)), "DEFAULT.blinding_key": ""}
            return cls.of_ini(ini, options, values)

    def ln_prior(self, vector: Floats) -> float:
        return float(self.pipeline.prior(vector))

    def __call__(self, vector: Floats) -> Point:
        return self.point_and_row(vector)[0]

    def point_and_row(self, vector: Floats) -> tuple[Point, Floats]:
        point, extras = self._point_and_extras(shown := self.shown(vector))
        row = np.concatenate([shown, extras, [point.ln_prior, point.ln_posterior]])
        if self.pipeline.blinding and point.ln_posterior > -np.inf:
            weight = self.pipeline.revealed.ln_weight(self.pipeline.weighting)
            point = point._replace(ln_likelihood=point.ln_likelihood - weight, ln_prior=self.ln_prior(vector))
        return point, row

    def _point_and_extras(self, shown: Floats) -> tuple[Point, Floats]:
        """The extras are all of `[pipeline] extra_output`, even those that repeat a varied parameter."""
        ln_prior, nothing = self.ln_prior(shown), np.empty(0)
        if np.isfinite(ln_prior):
            ln_likelihood, extra, block = self.pipeline.likelihood(shown, return_data=True)
            if ln_likelihood > -np.inf and not block.has_value(*REJECTION):
                foreign = (name for name in self.pipeline.likelihood_names if name.lower() not in self._ours)
                others = sum(block.get_double(LIKELIHOODS, f"{name}_like") for name in foreign)
                extras, terms = np.array(extra, dtype=float), self._terms(block)
                return Point(ln_likelihood, ln_prior, extras[self._derived], terms, others), extras
        return Point(-np.inf, ln_prior, nothing, nothing), np.full(self.pipeline.number_extra, np.nan)

    def _terms(self, block: Any) -> Floats:
        """Each cluster's share of ln L, then each candidate's, then the residuals of any stacks."""
        shares = [block.get_double_array_1d(name, "cluster_terms") for name in self._ours]
        terms = np.zeros(max(map(len, shares), default=1))
        for each in shares:
            terms[: len(each)] += each
        if AVERAGE_PROFILES in self._ours:
            return np.append(terms, block.get_double_array_1d(AVERAGE_PROFILES, "residuals"))
        return terms

    def vector_of(self, values: Parameters) -> Floats:
        return np.array([values[section][name] for section, name in self._varied])

    def true(self, shown: Floats) -> Floats:
        return self._mapped(shown, self.pipeline.blinding)

    def shown(self, true: Floats) -> Floats:
        return self._mapped(true, self.pipeline.blinding and self.pipeline.blinding.inverse)

    def behind(self, row: Floats) -> Floats:
        """The true values of a row, then ln of the prior and ln P there."""
        shown, blinding = row[: len(self.names)], self.pipeline.blinding
        if not blinding:
            return np.append(shown, row[-2:])
        revealed = blinding.reveal(dict(zip(self._varied, shown.tolist(), strict=True)))
        return np.append(self.true(shown), row[-2:] + np.array([revealed.ln_prior_ratio, -revealed.ln_slope]))

    def shown_errors(self, mean: Floats, errors: Floats) -> Floats:
        """Stretched as the blinding stretches a chain, over one error on either side of `mean`."""
        ends = np.clip([mean - errors, mean + errors], self.low, self.high)
        return errors * (self.shown(ends[1]) - self.shown(ends[0])) / (ends[1] - ends[0])

    def _mapped(self, vector: Floats, blinding: Blinding | None) -> Floats:
        if blinding is None:
            return vector
        values = dict(zip(self._varied, vector.tolist(), strict=True))
        return np.array(list((values | blinding.reveal(values).values).values()))


class FitPosterior(PipelinePosterior):
    """With a soft wall just short of each edge that is not a bound, as a peak often lies against one.

    A climb can slide along a wall, which lowers the peak by about 0.1 in ln P.
    """

    def ln_prior(self, vector: Floats) -> float:
        values = values_of(self.pipeline.parameters)
        for (section, name), value in zip(self._varied, vector, strict=True):
            values[section][name] = value
        rooms = [least_eigenvalue(values) / _WALL_EIGENVALUE]
        if self.pipeline.analysis.is_emulated:
            with suppress(ImpossiblePoint):
                rooms.append((cosmology_from(values[COSMOLOGY]).omch2 - MIN_OMCH2) / _WALL_OMCH2)
        return super().ln_prior(vector) + 0.1 * sum(2 - room - 1 / room for room in rooms if 0 < room < 1)
