"""The true values behind a blinded chain."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from spt_des_likelihood.blinding.keys import Key
from spt_des_likelihood.blinding.offsets import SCHEME, Blinding, by_name, is_derived
from spt_des_likelihood.chains.files import files_of, rank_path
from spt_des_likelihood.chains.header import UNBLINDED, Header, read_header
from spt_des_likelihood.chains.plugin_record import plugins_for, recorded_reaches
from spt_des_likelihood.dataset.digests import prior_files_digest
from spt_des_likelihood.errors import InputError
from spt_des_likelihood.outputs import new_file


def blinding_of(header: Header, key_file: Path | None) -> Blinding | None:
    """How the chain was blinded, if it is. Its own key must be given."""
    if not header.is_blinded:
        return None
    if key_file is None:
        raise InputError(f"{header.path} is blinded; name its key with --key")
    key, (identity, _, scheme, *rest) = Key(key_file), header.record["key"].split()
    if key.identity != identity:
        raise InputError(f"{header.path} was blinded with another key than {key_file}")
    if scheme not in map(str, range(1, SCHEME + 1)):
        raise InputError(
            f"{header.path} is from a later version, {header.record['version']}; upgrade the package"
        )
    varied = header.varied_parameters()
    if prior_files_digest(varied) != header.record["prior_files"]:
        raise InputError(
            f"{header.path}: the file of a tabulated prior has changed since the run; restore it"
        )
    salt = rest[-1] if scheme != "1" else "mock" if header.record["kind"] == "mock" else "data"
    return Blinding(key, by_name(header.start), varied, salt, recorded_reaches(header), int(scheme))


def write_unblinded(
    chain: Path, key_file: Path, destination: Path, plugins: Sequence[Path] = ()
) -> list[Path]:
    """Copy the chain with true values, priors and likelihoods. Its weights and evidence stay as they are.

    Returns the new files: one for each rank, if the chain has such. Its header holds all that is needed
    of its plugins, so any `plugins` are only checked against it.
    """
    sources = files_of(chain)
    of_ranks = [rank_path(destination, rank + 1) for rank in range(len(sources))]
    copies = [destination] if sources == [chain] else of_ranks
    with ExitStack() as drafts:
        for source, copy in zip(sources, copies, strict=True):
            header = read_header(source).checked()
            if (blinding := blinding_of(header, key_file)) is None:
                raise InputError(f"{chain} is not blinded")
            if plugins:
                plugins_for(header, plugins)
            draft = drafts.enter_context(new_file(copy))
            with source.open(encoding="utf-8") as lines, draft.open("w", encoding="utf-8") as file:
                try:
                    file.writelines(_unblinded(lines, header, blinding))
                except ValueError:
                    raise InputError(
                        f"{source}: a row is damaged or cut short; let its run complete"
                    ) from None
    return copies


def _unblinded(lines: Iterable[str], header: Header, blinding: Blinding) -> Iterator[str]:
    names = [(section, name) for section, _, name in (column.partition("--") for column in header.columns)]
    start, key_line = by_name(header.start), f"## key = {header.record['key']}\n"
    weighting: Any = header.record.get("weighting", "density")
    for line in lines:
        if line.startswith("#") or not line.strip():
            yield line.replace("\n", f" {UNBLINDED}\n") if line == key_line else line
            continue
        if not line.endswith("\n"):
            raise ValueError
        row = list(zip(names, map(float, line.split()), strict=True))
        shown = start | {name: value for name, value in row if name in start}
        revealed = blinding.reveal(shown)
        ratio, weight = revealed.ln_prior_ratio, revealed.ln_weight(weighting)
        gains = {"prior": ratio, "like": -weight, "post": ratio - weight}
        cells = []
        for name, value in row:
            if is_derived(name) and name not in shown:
                value /= blinding.factor(name[1], shown, revealed.values)
            gain = gains.get(name[0].removeprefix("old_"), 0.0)
            cells.append(repr(float(revealed.values.get(name, value) + gain)))
        yield "\t".join(cells) + "\n"
