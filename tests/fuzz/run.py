"""Fuzz the parser, the metadata reader and the checker. Each new kind of finding is saved as a file."""

import argparse
import random
import resource
import signal
import sys
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))


class Findings:
    def __init__(self, folder, check):
        self.folder, self.check = folder, check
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
                path = self.folder / f"finding-{len(self.kinds)}.rx"
                path.write_text(text, "utf-8", "backslashreplace")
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
    parser.add_argument("mode", choices=["mutations", "bytes", "metadata"], help="the last two need atheris")
    parser.add_argument("programs", nargs="*", type=Path, help="folders with more .rx files to start from")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--output", type=Path, default=Path("build/fuzz"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGVTALRM, too_slow)
    if options.mode == "mutations":
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    else:
        import atheris

        atheris.instrument_imports(include=["relaxscript"]).__enter__()
    from support import fuzzing

    extra = [path.read_text("utf-8") for folder in options.programs for path in sorted(folder.glob("*.rx"))]
    seeds, findings = fuzzing.seeds() + extra, Findings(options.output, fuzzing.check)
    if options.mode != "mutations":
        guided(options, seeds, findings, fuzzing)
    source, end = random.Random(options.seed), time.monotonic() + options.seconds
    while time.monotonic() < end:
        findings.attempt(fuzzing.mutate(source.choice(seeds), source.choice(seeds), source))
    print(f"{findings.runs} runs, {findings.accepted} accepted, {len(findings.kinds)} kinds of finding")
    return bool(findings.kinds)


if __name__ == "__main__":
    sys.exit(main())
