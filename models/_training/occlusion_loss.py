"""A loss that keeps evidence on the token that gave it.

A transformer spreads what one word says over the states of all. Contributions would still add up,
but point to the wrong words. So in each step a few tokens are left out, one at a time, and their
contributions are pulled towards the falls that this causes in the true label's logit.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from attnserve._text.tokenizer import Tokens

_TOKENS_A_TEXT = 6


def occlusion_loss(
    texts: Sequence[Tokens],
    contributions: Tensor,
    labels: Tensor,
    logits_of: Callable[[list[Tokens]], Tensor],
) -> Tensor:
    """1 - their correlation within texts. `contributions` [B, T] are for the `labels` [B]."""
    places = [torch.randperm(len(text.texts))[:_TOKENS_A_TEXT] for text in texts]
    shortened = [t.without(p) for t, some in zip(texts, places, strict=True) for p in some.tolist()]
    with torch.no_grad():
        by_text = torch.split(logits_of(shortened), list(map(len, places)))
    falls = [-part[:, label] for part, label in zip(by_text, labels, strict=True)]
    claimed = [row[some] for row, some in zip(contributions, places, strict=True)]
    ours, theirs = (torch.cat([part - part.mean() for part in side]) for side in (claimed, falls))
    return 1 - functional.cosine_similarity(ours, theirs, dim=0)
