import numpy as np
import pytest

from gpt2_tf.checkpoint import load
from gpt2_tf.checkpoint.write import FORMATS, convert
from tests.checkpoint.folders import assert_clean, assert_refused, clean, contents, disk_full_after
from tests.records import REFERENCE, TINY, read_records


def test_there_and_back_gives_the_originals_bytes(hub_folder, tmp_path):
    assert_clean(load(hub_folder))
    written, original = contents(convert(hub_folder, tmp_path / "new" / "back[1]", "openai")), contents(TINY)
    assert written.pop("hparams.json").strip() == original.pop("hparams.json")
    assert written == original


def test_transformers_computes_the_recorded_outputs_from_it(hub_folder):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model, report = transformers.AutoModelForCausalLM.from_pretrained(hub_folder, output_loading_info=True)
    assert not any(report.values())
    record = np.load(REFERENCE / "gpt2_tiny.npz")
    logits = model(torch.tensor(record["tokens"]).long()).logits.detach().numpy()
    np.testing.assert_allclose(logits, record["logits"], atol=1e-4)
    tokenizer = transformers.AutoTokenizer.from_pretrained(hub_folder)
    assert tokenizer.eos_token_id == clean().encoder.end_of_text
    for row in read_records("encoder_tiny"):
        assert tokenizer.encode(row["text"], split_special_tokens=True) == row["ids"]


@pytest.mark.parametrize("to", FORMATS)
def test_nothing_is_overwritten(folder, tmp_path, to):
    (tmp_path / "link").symlink_to("nowhere")
    for destination in (folder, folder / "hparams.json", tmp_path / "link"):
        assert_refused(lambda destination=destination: convert(folder, destination, to), "already exists")
    assert contents(folder) == contents(TINY)


@pytest.mark.parametrize("to", FORMATS)
def test_an_empty_folder_is_filled_and_keeps_its_permissions(tmp_path, to):
    tmp_path.chmod(0o750)
    assert_clean(load(convert(TINY, tmp_path, to)))
    assert tmp_path.stat().st_mode & 0o777 == 0o750
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize("to", FORMATS)
def test_a_full_disk_leaves_nothing(tmp_path, to):
    with disk_full_after(100_000):
        assert_refused(lambda: convert(TINY, tmp_path / "new", to), "cannot be written", "free some space")
    assert not list(tmp_path.iterdir())
