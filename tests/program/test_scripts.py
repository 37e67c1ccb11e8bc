"""What a script pipes to `-p`, and what it gets back."""

import json
import subprocess

import pytest

from support.model_server import Gate, Reply, call
from support.processes import MIDTURN


def test_piped_input_joins_the_task_as_it_is(run, server, tmp_path):
    (tmp_path / "mine.txt").write_text("MY-FILE")
    (tmp_path / "theirs.txt").write_text("THEIR-FILE")
    done = run("-p", "--stdin", "review @mine.txt", input="\ufeff+see @theirs.txt\r\n-old\r\n")
    sent = server.requests[0].last_user_text
    assert "MY-FILE" in sent and sent.endswith("<stdin>\n+see @theirs.txt\n-old\n</stdin>") and "THEIR-FILE" not in sent
    assert "--stdin" not in done.stderr


def test_with_no_task_the_input_is_the_task_and_one_word_after_c_is_a_task(run, server):
    assert run("-p", input="two\nlines\n").returncode == 0
    assert run("-p", "-c", "hi").returncode == 0
    assert server.requests[0].last_user_text == "two\nlines" and server.requests[1].extends(server.requests[0])


def test_a_loop_keeps_its_input_and_is_told_of_the_flag(server, home, tmp_path, monkeypatch):
    for name, value in server.env(home=home).items():
        monkeypatch.setenv(name, value)
    loop = f'printf "one\\ntwo\\n" | while read task; do {MIDTURN} -p "$task"; done'
    done = subprocess.run(["bash", "-c", loop], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert [request.last_user_text for request in server.requests] == ["one", "two"]
    assert done.stderr.count("--stdin") == 1


@pytest.mark.parametrize(
    ("args", "piped", "words"),
    [
        (["-p"], " \n", "needs a task"),
        (["-p", "--stdin", "go"], "a\0b", "binary"),
        (["-p", "--stdin", "go"], "x" * 2_000_001, "2,000,000"),
        (["--result", "go"], "", "goes with -p"),
        (["-p", "go", "--output-schema", "bad.json"], "", "not a valid JSON schema"),
    ],
    ids=range(5),
)
def test_bad_input_is_refused(run, server, tmp_path, args, piped, words):
    (tmp_path / "bad.json").write_text('{"type": "thing"}')
    done = run(*args, input=piped)
    assert (done.returncode, server.requests) == (2, []) and words in done.stderr


def test_the_result_is_one_object_with_the_checked_answer_and_what_was_denied(run, server, tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "object", "required": ["n"]}', encoding="utf-8-sig")
    server.script += [call("bash", command="touch x"), "{}", '{"n": 1}', '```json\n{"n": 2}\n```']
    result = json.loads(run("-p", "--result", "--output-schema", "schema.json", "go").stdout)
    assert list(result) == ["session_id", "reason", "text", "output", "usage", "denied"]
    assert (result["reason"], result["output"]) == ("done", {"n": 1}) and result["usage"]["input_tokens"]
    assert result["denied"] == [{"tool": "bash", "title": "touch x"}]
    assert run("-p", "-c", result["session_id"], "--output-schema", "schema.json", "again").stdout == '{"n": 2}\n'

    done = run("-p", "--output-schema", "schema.json", "once more")
    assert (done.returncode, done.stdout) == (1, "") and "does not fit" in done.stderr


def test_a_signal_still_gives_a_result(launch, server):
    server.script += [Reply("Half", Gate())]
    program = launch("-p", "--result", "go")
    server.wait_for_request(1)
    program.popen.terminate()
    assert program.wait() == 143
    assert json.loads(program.stdout)["reason"] == "stopped"
