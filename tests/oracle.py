"""GPT-2 and its sampling rules in float64 NumPy, one sequence at a time. It shares no code with the packages."""

import numpy as np


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


class Oracle:
    def __init__(self, model):
        self.w = {name.removeprefix("model/"): v.numpy().astype(np.float64) for name, v in model.weights.items()}
        self.hparams = model.hparams

    def norm(self, name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * self.w[f"{name}/g"] + self.w[f"{name}/b"]

    def dense(self, name, x):
        return x @ self.w[f"{name}/w"][0] + self.w[f"{name}/b"]

    def run(self, ids):
        """Logits, hidden states and attention weights."""
        x = self.w["wte"][list(ids)] + self.w["wpe"][: len(ids)]
        states, maps = [], []
        for h in (f"h{layer}" for layer in range(self.hparams.n_layer)):
            states.append(x)
            qkv = self.dense(f"{h}/attn/c_attn", self.norm(f"{h}/ln_1", x))
            q, k, v = qkv.reshape(len(ids), 3, self.hparams.n_head, -1).transpose(1, 2, 0, 3)
            scores = q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[-1])
            maps.append(softmax(np.where(np.tri(len(ids), dtype=bool), scores, -np.inf)))
            x = x + self.dense(f"{h}/attn/c_proj", np.hstack(maps[-1] @ v))
            u = self.dense(f"{h}/mlp/c_fc", self.norm(f"{h}/ln_2", x))
            x = x + self.dense(f"{h}/mlp/c_proj", u / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (u + 0.044715 * u**3))))
        states.append(self.norm("ln_f", x))
        return states[-1] @ self.w["wte"].T, np.array(states), np.array(maps)

    def logprobs(self, ids):
        return np.log(softmax(self.run(ids)[0]))


def distribution(
    logits, history=(), temperature=1, top_k=0, top_p=1, min_p=0, repetition_penalty=1, no_repeat_ngram_size=0
):
    """What the next token is drawn from."""
    x, history = np.array(logits, np.float64), list(history)
    for token in set(history):
        x[token] = x[token] * repetition_penalty if x[token] < 0 else x[token] / repetition_penalty
    if n := no_repeat_ngram_size:
        for start in range(len(history) - n + 1):
            if history[start : start + n - 1] == history[len(history) - n + 1 :]:
                x[history[start + n - 1]] = -np.inf
    if temperature == 0:
        return np.eye(len(x))[x.argmax()]
    x /= temperature
    if top_k:
        x[x < np.sort(x)[::-1][min(top_k, len(x)) - 1]] = -np.inf
    if top_p < 1:
        ordered = np.sort(x)[::-1]
        x[x < ordered[max(0, (softmax(ordered).cumsum() <= top_p).sum() - 1)]] = -np.inf
    x[softmax(x) < min_p * softmax(x).max()] = -np.inf
    return softmax(x)
