"""GPT-2's forward pass in plain NumPy, with its weights in dicts and its heads in a Python loop."""

import numpy as np


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def normalised(x, gain, bias):
    return gain * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) + bias


def dense(x, w, b):
    return x @ w + b


def attention(x, heads, qkv, out):
    parts = [np.split(part, heads, axis=-1) for part in np.split(dense(x, **qkv), 3, axis=-1)]
    future = (1 - np.tri(len(x), dtype=x.dtype)) * -1e10
    mixed = []
    for q, k, v in zip(*parts, strict=True):
        mixed.append(softmax(q @ k.T / np.sqrt(q.shape[-1]) + future) @ v)
    return dense(np.hstack(mixed), **out)


def gpt2(tokens, weights, heads):
    x = weights["tokens"][tokens] + weights["positions"][range(len(tokens))]
    for layer in weights["layers"]:
        x = x + attention(normalised(x, **layer["norm1"]), heads, **layer["attention"])
        x = x + dense(gelu(dense(normalised(x, **layer["norm2"]), **layer["up"])), **layer["down"])
    return normalised(x, **weights["norm"]) @ weights["tokens"].T


def random_weights(layers, width, vocabulary, context):
    rng = np.random.default_rng(0)

    def array(*shape):
        return rng.standard_normal(shape, np.float32) / 20

    def linear(rows, columns):
        return {"w": array(rows, columns), "b": array(columns)}

    def norm():
        return {"gain": 1 + array(width), "bias": array(width)}

    def layer():
        return {
            "norm1": norm(),
            "attention": {"qkv": linear(width, 3 * width), "out": linear(width, width)},
            "norm2": norm(),
            "up": linear(width, 4 * width),
            "down": linear(4 * width, width),
        }

    return {
        "tokens": array(vocabulary, width),
        "positions": array(context, width),
        "layers": [layer() for _ in range(layers)],
        "norm": norm(),
    }
