"""How good a model is now, judged on captions that it writes freely."""

import numpy as np
import torch

from panocap.data.vocabulary import END, Vocabulary
from panocap.models.base import Model
from panocap.models.rollout import rollout
from panocap.training.cider import Cider
from panocap.training.corpus import Corpus
from panocap.training.metrics import bleu, bleu_counts, cut_off_share


class Validation:
    def __init__(self, corpus: Corpus, vocabulary: Vocabulary, max_words: int) -> None:
        self.corpus, self.vocabulary, self.max_words = corpus, vocabulary, max_words
        self.cider = Cider(corpus.references(corpus.val, vocabulary))

    @torch.no_grad()
    def __call__(self, model: Model) -> dict[str, float]:
        captions = [
            [word for word in row if word != END]
            for batch in self.corpus.bank.batches(self.corpus.val, 250)
            for row in rollout(model, model.start(batch), self.max_words, False)[0].tolist()
        ]
        counts = np.sum(list(map(bleu_counts, captions, self.cider.references)), 0)
        return {
            "val_cider": float(self.cider.score(captions, np.arange(len(captions))).mean()),
            "val_bleu4": float(bleu(counts)[3]),
            "val_words": float(np.mean([len(caption) for caption in captions])),
            "val_cut_off": cut_off_share([self.vocabulary.decode(words) for words in captions]),
        }
