"""The paper's equations written out plainly: one photo, one word and one region at a time."""

import torch


def lstm(weight, bias, x, h, c):
    """PyTorch's own cell, with the gates' weights cut into its input and hidden parts."""
    return torch.lstm_cell(
        x[None], (h, c), weight[:, : len(x)], weight[:, len(x) :], bias, 0 * bias
    )


def attend(attention, regions, h1):
    if not regions:
        return torch.zeros(attention.key.in_features), []
    w_a, w_av, w_ah = attention.score.weight[0], attention.key, attention.query.weight
    scores = [w_a @ torch.tanh(w_av.weight @ v + w_av.bias + w_ah @ h1) for v in regions]  # Eq. 8
    alphas = [a.exp() / sum(b.exp() for b in scores) for a in scores]  # Eq. 9
    return sum(alpha * v for alpha, v in zip(alphas, regions, strict=True)), alphas  # Eq. 10


def decode(model, photo, words):
    """The logits for each of `words`, and each head's attention at that step."""

    def embed(layers, vector):
        vector = torch.tensor(vector).float()
        if layers.on:
            vector = (vector.sign() * vector.abs().sqrt() - layers.mean) * layers.scale
        return torch.relu(layers.linear.weight @ vector + layers.linear.bias)

    overall = embed(model.embed_global, photo["global"][0])
    heads = [
        [embed(layers, vector) for view in views for vector in photo[view]]
        for layers, views in zip(model.embed_regions, model.attend, strict=True)
    ]
    attentions = list(model.attentions) * len(heads)
    first = torch.cat([model.global_gates.weight, model.attention_gates.weight], 1)
    h1 = c1 = h2 = c2 = torch.zeros(1, model.output.in_features)
    logits, weights = [], []
    for previous in [0, *words[:-1]]:
        x1 = torch.cat([overall, h2[0], model.embed_word.weight[previous].relu()])  # Eq. 6
        h1, c1 = lstm(first, model.global_gates.bias, x1, h1, c1)
        attended = [attend(attentions[i], regions, h1[0]) for i, regions in enumerate(heads)]
        x2 = torch.cat([*(context for context, _ in attended), h1[0]])  # Eq. 7 and 19
        h2, c2 = lstm(model.language_gates.weight, model.language_gates.bias, x2, h2, c2)
        logits.append(model.output.weight @ h2[0] + model.output.bias)  # Eq. 2
        weights.append([alphas for _, alphas in attended])
    return torch.stack(logits), weights


def log_probability(model, photo, words, suppress_unknown=False):
    logits, _ = decode(model, photo, words)
    if suppress_unknown:
        logits = logits.index_fill(1, torch.tensor(1), -torch.inf)
    return sum(row[word] for row, word in zip(logits.log_softmax(1), words, strict=True))


def show_tell(model, photo, words):
    """The summed loss of Section 3.1's decoder, whose first input is the photo."""
    h = c = torch.zeros(1, model.output.in_features)
    first = model.embed_global.linear(torch.tensor(photo["global"][0]).float()).relu()
    h, c = lstm(model.gates.weight, model.gates.bias, first, h, c)
    loss = 0
    for previous, word in zip([0, *words], words, strict=False):
        x = model.embed_word.weight[previous].relu()
        h, c = lstm(model.gates.weight, model.gates.bias, x, h, c)
        loss -= model.output(h[0]).log_softmax(0)[word]
    return loss


def show_attend_tell(model, photo, words, locations=None):
    """The summed loss and each step's weights. A location that is not None is looked at alone."""
    vectors = [torch.tensor(vector).float() for vector in photo["things"]]
    h, c = model.initial(torch.tensor(photo["global"][0]).float()).tanh().chunk(2)
    loss, steps = 0, []
    for previous, word, at in zip([0, *words], words, locations or [None] * 99, strict=False):
        z, alphas = attend(model.attention, vectors, h)
        z = torch.sigmoid(model.gate(h)) * (z if at is None else vectors[at])
        y = model.embed_word.weight[previous]
        write, keep, candidate, show = model.gates(torch.cat([y, h, z])).chunk(4)
        c = keep.sigmoid() * c + write.sigmoid() * candidate.tanh()
        h = show.sigmoid() * c.tanh()
        loss -= model.output(torch.tanh(y + model.deep(torch.cat([h, z])))).log_softmax(0)[word]
        steps.append(alphas)
    return loss, steps
