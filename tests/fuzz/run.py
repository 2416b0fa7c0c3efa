"""Fuzz the readers, the checker and the upgrader. Each new kind of finding is saved as a file."""

import argparse
import random
import resource
import signal
import sys
import time
import traceback
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

HOSTS = {"python": ".py", "notebooks": ".ipynb"}
GUIDED = ("bytes", "metadata")


class Findings:
    def __init__(self, folder, check, suffix=".rx"):
        self.folder, self.check, self.suffix = folder, check, suffix
        self.kinds, self.runs, self.accepted = set(), 0, 0

    def attempt(self, text):
        self.runs += 1
        signal.setitimer(signal.ITIMER_VIRTUAL, 10)
        try:
            self.accepted += self.check(text)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            first = error.diagnostics[0].code if hasattr(error, "diagnostics") else type(error).__name__
            kind = first, frames[1].lineno, frames[-1].filename, frames[-1].lineno
            if kind not in self.kinds:
                self.kinds.add(kind)
                path = self.folder / f"finding-{len(self.kinds)}{self.suffix}"
                path.write_bytes(
                    text if isinstance(text, bytes) else text.encode("utf-8", "backslashreplace")
                )
                print(f"{path}: {kind}: {str(error)[:300]}", flush=True)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def too_slow(*_):
    raise TimeoutError("took over ten seconds")


def guided(options, seeds, findings, fuzzing):
    import atheris

    corpus = options.output / "corpus"
    corpus.mkdir(exist_ok=True)
    for index, text in enumerate([fuzzing.metadata_json()] if options.mode == "metadata" else seeds):
        (corpus / str(index)).write_text(text, "utf-8")
    wrap = fuzzing.with_metadata if options.mode == "metadata" else str
    flags = [f"-max_total_time={options.seconds}", f"-seed={options.seed}", "-max_len=4000", "-verbosity=0"]
    atheris.Setup(
        [sys.argv[0], str(corpus), *flags, "-print_final_stats=1"],
        lambda data: findings.attempt(wrap(data.decode("utf-8", "replace"))),
    )
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "mode", choices=["mutations", "weights", *HOSTS, *GUIDED], help="the last two need atheris"
    )
    parser.add_argument("programs", nargs="*", type=Path, help="folders with more .rx or .py files")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--output", type=Path, default=Path("build/fuzz"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGVTALRM, too_slow)
    if options.mode not in GUIDED:
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    else:
        import atheris

        atheris.instrument_imports(include=["relaxscript"]).__enter__()
    from support import fuzzing, host_fuzzing, weight_fuzzing

    def extra(pattern):
        return [path.read_text("utf-8") for top in options.programs for path in sorted(top.rglob(pattern))]

    if suffix := HOSTS.get(options.mode):
        seeds = [host_fuzzing.SEED, *extra("*.py")]
        mutate = host_fuzzing.python_file if suffix == ".py" else host_fuzzing.notebook
        findings = Findings(options.output, partial(host_fuzzing.check, filename=f"file{suffix}"), suffix)
    elif options.mode == "weights":
        # Weights are several files, so a finding is saved as the seed that makes them.
        seeds, mutate = [""], lambda first, second, source: str(source.getrandbits(64))
        findings = Findings(options.output, weight_fuzzing.check, ".seed")
    else:
        seeds, mutate = fuzzing.seeds() + extra("*.rx"), fuzzing.mutate
        findings = Findings(options.output, fuzzing.check)
    if options.mode in GUIDED:
        guided(options, seeds, findings, fuzzing)
    source, end = random.Random(options.seed), time.monotonic() + options.seconds
    while time.monotonic() < end:
        findings.attempt(mutate(source.choice(seeds), source.choice(seeds), source))
    print(f"{findings.runs} runs, {findings.accepted} accepted, {len(findings.kinds)} kinds of finding")
    return bool(findings.kinds)


if __name__ == "__main__":
    sys.exit(main())
