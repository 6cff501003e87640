import numpy as np
import pytest
from matplotlib import image

from gpt2_tf import heatmaps
from tests.oracle import Oracle


@pytest.mark.filterwarnings("error::UserWarning")
def test_awkward_labels_draw_without_a_warning(run, tmp_path):
    ran = run(
        "attention", "$a$ \\frac{\n東京 é\x1b", "$$", "--layer", "all", "--head", "0", "--output", tmp_path / "m.png"
    )
    assert (ran.status, ran.err) == (0, "")
    assert image.imread(tmp_path / "m.png").std() > 0


def test_maps_hold_the_chosen_heads_weights_and_empty_pad_columns(tiny):
    long, short = tiny.encoder.encode("a$\nxy"), tiny.encoder.encode("zq")
    first, second, _ = heatmaps.draw(tiny.model, tiny.encoder, [long, short], [1], [2]).axes
    assert [label.get_text() for label in first.get_xticklabels()] == ["a", "$", r"\n", "x", "y"]
    np.testing.assert_allclose(first.images[0].get_array(), Oracle(tiny.model).run(long)[2][1, 2], atol=1e-5)
    padded = second.images[0].get_array()
    assert padded.mask[:3].all()
    assert not padded[3:, :3].any()


@pytest.mark.parametrize("arguments", [[""], ["a", "--layer", "2"], ["a", "--head", "x"], ["x" * 65], ["a"] * 17])
def test_mistakes_write_nothing(run, tmp_path, arguments):
    ran = run("attention", *arguments, "--output", tmp_path / "m.png")
    assert (ran.status, ran.err.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
