import shlex

from tests.serving.client import Client


def test_flags_fix_serving_default_and_the_commands_are_printed(run, tiny, tmp_path):
    prompts = ["Hello", "", "one<|endoftext|>", "a long prompt " * 20]
    options = {"temperature": 0, "no_repeat_ngram_size": 2, "truncate_prompt": True, "allow_special": True}
    stops = [tiny.generate("Hello", max_new_tokens=12, **options)[0].text[-2:], "never"]
    flags = ["--temperature=0", "--no-repeat-ngram-size=2", "--truncate-prompt", "--allow-special", "--length=12"]
    base = tmp_path / "my models"
    status, output, messages = run("export", base, "--xla", *flags, *(f"--stop={stop}" for stop in stops))

    assert (status, output) == (0, f"{base / '1'}\n")
    server, curl = (shlex.split(line) for line in messages.splitlines() if line.startswith("  "))
    assert server[0] == "tensorflow_model_server"
    assert {f"--model_base_path={base}", "--xla_cpu_compilation_enabled=true"} < set(server)
    assert curl[-1] == "http://localhost:8501/v1/models/gpt2:predict"

    # The last prompt fills the window, so the export adds one token to it.
    expected = tiny.generate(prompts[:-1], max_new_tokens=12, stop=stops, **options)
    expected += tiny.generate(prompts[-1], max_new_tokens=1, stop=stops, **options)
    assert expected[0].finish_reason == "stop"
    with Client(base / "1", xla=True) as client:
        replies = client.call("serving_default", prompt=prompts)
    assert replies == [{"text": x.text, "finish_reason": x.finish_reason, "error": ""} for x in expected]


def test_a_bad_option_is_one_line_and_writes_nothing(run, tmp_path):
    status, output, messages = run("export", tmp_path / "base", "--top-p=0")
    assert (status, output, messages.count("\n")) == (2, "", 1)
    assert "top_p is 0" in messages
    assert not any(tmp_path.iterdir())
