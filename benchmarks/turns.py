"""10,000 turns in one process, each with a command, and every tenth stopped in a stream"""

from benchmarks.report import show
from benchmarks.rig import rig
from support.model_server import Endless, call
from support.processes import Program

MARKS = (1_000, 5_500, 10_000)


def main():
    """A compaction every 50 turns keeps the requests short, as in real use. The journal keeps growing."""
    wanted = []

    def script(request):
        place.server.requests.clear()
        return "A summary." if request.count("Write a summary") else wanted.pop(0)

    with rig(script, "checkpoints = false") as place, Program("--json", "--yes", env=place.env, cwd=place.folder) as it:
        seen = []
        for turn in range(1, MARKS[-1] + 1):
            wanted[:] = [call("bash", command="echo hello"), "Done." if turn % 10 else Endless()]
            it.write({"type": "send", "text": f"Task number {turn}."})
            if turn % 10 == 0:
                it.event("text_delta")
                it.write({"type": "stop"})
            it.event("turn_ended")
            if turn % 50 == 25:
                it.write({"type": "compact"})
                it.event("turn_ended")
            it.lines.clear()
            if turn in MARKS:
                it.write({"type": "look"})
                it.event("receipt", command="look")
                journal = next(place.home.glob("sessions/*.jsonl")).stat().st_size
                seen.append((it.process.num_threads(), it.process.num_fds(), it.process.memory_info().rss, journal))
    threads, files, memory, journal = zip(*seen, strict=True)
    show("threads gained from turn 1,000 to 10,000", threads[-1] - threads[0], "", 1)
    show("descriptors gained", files[-1] - files[0], "", 1)
    show("journal gained", (journal[-1] - journal[0]) / 1e6, "MB")
    show("memory gained", (memory[-1] - memory[0]) / 1e6, "MB")
    show(
        "memory gained in the second half, against the first",
        (memory[2] - memory[1]) / (memory[1] - memory[0]),
        "x",
        1.25,
    )
