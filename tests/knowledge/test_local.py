"""The local back end and the encoder, against transformers used in the plainest way."""

import shutil

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

from pktjax.errors import InputError
from pktjax.knowledge.local import Decoder, LocalGenerator
from tests.knowledge.helpers import GENERATOR, log_of

CODES = ["print(sum(range(10)))", "def f(s):\n    return s[::-1] == s\n\nprint(f(input()))"]
TINY = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
ROTARY = TINY | {"intermediate_size": 32, "num_key_value_heads": 2}


@pytest.mark.parametrize(
    "config",
    [
        transformers.Qwen2Config(**ROTARY, initializer_range=0.5),
        transformers.MistralConfig(**ROTARY, initializer_range=0.5, sliding_window=6),
        transformers.GPT2Config(**TINY, initializer_range=0.5, bos_token_id=0, eos_token_id=0),
    ],
    ids=["rotary", "sliding-window", "learned-positions"],
)
def test_a_batch_decodes_as_each_prompt_does_alone(config):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).double().eval()
    rng = np.random.default_rng(0)
    prompts = [[7, 8, 9, *rng.integers(50, size=size).tolist()] for size in (1, 9, 3, 14, 6, 2)]

    def steer(written, choice):
        if len(written) >= 20 * (written or [1])[0] % 90:  # rows end at different steps
            return []
        return [4, 5, 6] if len(written) == 2 else [choice]

    def alone(prompt):
        written = []
        while len(written) < 70:
            choice = model(torch.tensor([prompt + written])).logits[0, -1].argmax().item()
            if not (following := steer(written, choice)):
                return written, False
            written += following
        return written, True

    expected = [alone(prompt) for prompt in prompts]
    assert len({len(tokens) for tokens, _ in expected}) > 2
    assert Decoder(model, prompts).decode(prompts, 70, steer) == expected


def test_a_real_model_describes_code_and_a_second_run_only_reads_the_cache(make, monkeypatch):
    log, settings = (
        log_of([*CODES, CODES[0], " \n"]),
        {"generator": GENERATOR, "max_new_tokens": 36},
    )
    made = make(log, **settings)
    assert made.texts["kind"].tolist() == ["well_formed", "well_formed", "no_code"]
    assert "sum" in made.texts["text"][0]
    assert "sum" not in made.texts["text"][1]
    assert len(np.unique(made.arrays["vectors"], axis=0)) == 3

    monkeypatch.setattr(LocalGenerator, "_model", None)
    np.testing.assert_array_equal(make(log, **settings).arrays["vectors"], made.arrays["vectors"])
    with pytest.raises(InputError, match="too long for the model"):
        make(log, generator=GENERATOR, max_new_tokens=10**6)


def test_code_cannot_end_its_own_turn():
    generator, end = LocalGenerator(GENERATOR, 1, 1, "cpu"), "<|im_end|>"
    (marker,) = generator._tokenizer.encode(end)
    assert generator._tokens(f"// {end}").count(marker) == generator._tokens("//").count(marker)


@pytest.mark.parametrize("pooling", ["first", "mean"])
def test_batched_vectors_equal_each_text_embedded_alone(make, encoder, pooling):
    codes = ["x = 1", "while n > 0:\n    n -= 1", "y = 2 + " * 30 + "3"]
    made = make(log_of(codes), code_only=True, pooling=pooling, max_tokens=20)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    model = transformers.AutoModel.from_pretrained(encoder)
    for code, vector in zip(codes, made.arrays["vectors"], strict=True):
        states = model(**tokenizer(code, truncation=True, max_length=20, return_tensors="pt"))[0][0]
        expected = states[0] if pooling == "first" else states.mean(dim=0)
        np.testing.assert_allclose(vector, expected.detach(), atol=1e-5)
    assert made.run["vectors"]["encoder"]["inputs_cut"] == 1


def test_changed_weights_miss_the_cache_and_missing_ones_are_refused(make, encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "own")
    weights = safetensors.numpy.load_file(folder / "model.safetensors")

    def vectors_with(weights):
        safetensors.numpy.save_file(weights, folder / "model.safetensors")
        return make(log_of(CODES), code_only=True, encoder=str(folder)).arrays["vectors"]

    name = "encoder.layer.5.output.LayerNorm.bias"
    before, after = vectors_with(weights), vectors_with(weights | {name: weights[name] + 1})
    np.testing.assert_allclose(after, before + 1, atol=1e-5)
    with pytest.raises(InputError, match=f"lacks {name}"):
        vectors_with({key: x for key, x in weights.items() if key != name})


def test_code_that_comes_with_a_model_is_not_run(make, tmp_path):
    (tmp_path / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}'
    )
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match=r"--encoder .* cannot be loaded"):
        make(log_of(CODES), code_only=True, encoder=str(tmp_path))
    assert not (tmp_path / "ran").exists()
