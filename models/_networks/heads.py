"""A head for each kind of question: its attention's query, its linear layer and its loss."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from attnserve.models._networks.contributions import Context, adding_up_to, effects, over_rivals
from attnserve.models._networks.encoder import Query
from attnserve.models._networks.prototypes import Prototypes

SMALLEST_SQUARE = 1e-6  # of a token's evidence, whose log is taken


class Attended(NamedTuple):
    """W windows of up to T tokens, as one head sees them."""

    attention: Tensor  # [W, T]
    values: Tensor  # [W, T, D]
    weight: Tensor  # [W] a softmax of these gives the windows' shares of their text
    mask: Tensor  # [W, T]
    even: Tensor | None  # [W, T, L] a linear path's vectors, which are summed without attention

    @property
    def pooled(self) -> Tensor:
        """[W, D + L]"""
        pooled = (self.attention[:, None, :] @ self.values).squeeze(1)
        return pooled if self.even is None else torch.cat([pooled, self.even.sum(1)], 1)


class Terms(NamedTuple):
    """A window's logits less their bias are the sum over its tokens of `a * evidence + direct`."""

    attention: Tensor  # [W, T, 1], or with several labels [W, T, classes]
    evidence: Tensor  # [W, T, classes]
    direct: Tensor | float = 0.0  # [W, T, classes]

    @property
    def total(self) -> Tensor:
        return (self.attention * self.evidence + self.direct).sum(1, keepdim=True)


class Head(nn.Module):
    """For one label of several: logits = C sum(a_t v_t) + c.

    Its classes are the question's labels, and then any abstain label, which is learned like them
    but served only as a signal of familiarity.
    """

    multi_label = False

    def __init__(
        self, query: Query, size: int, labels: int, learns_abstaining: bool, dropout: float
    ) -> None:
        super().__init__()
        self.query, self.labels, self.learns_abstaining = query, labels, learns_abstaining
        self.dropout = nn.Dropout(dropout)
        # Linear, so that a logit splits exactly into one term for each token.
        self.output = nn.Linear(size, labels + learns_abstaining)
        # The power of its evidence with which a token draws attention. It is fitted, not descended.
        self.sharpness = nn.Parameter(torch.zeros(()), requires_grad=False)
        self.linear = slice(0)  # its own among the linear paths' columns of a token's vector
        self.prototypes: Prototypes | None = None  # fitted after training

    def forward(self, windows: Attended) -> tuple[Tensor, Tensor]:
        """The logits [W, classes], and the windows' weights for each attention [W, attentions]."""
        return self.output(self.dropout(windows.pooled)), windows.weight[:, None]

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Of each text. [B, classes] -> [B]"""
        return functional.cross_entropy(logits, targets, reduction="none")

    def centred(self, logits: Tensor) -> Tensor:
        """What contributions add up to. It changes no probability: log p - mean(log p)."""
        return logits - logits.mean(-1, keepdim=True)

    def served(self, logits: Tensor) -> Tensor:
        return self.centred(logits[..., : self.labels])

    def scope_margin(self, logits: Tensor) -> Tensor:
        """The best label's logit less the abstain label's."""
        return logits[:, :-1].amax(1) - logits[:, -1]

    @torch.no_grad()
    def salience(self, values: Tensor) -> Tensor:
        """The log of how much each token says, for any class or against it. -> [W, T]

        A gradient through it would teach the network to stake each text on one word.
        """
        squares = self.centred(self.output(values)).square().mean(-1)
        return (squares + SMALLEST_SQUARE).log() / 2

    def terms(self, windows: Attended, weight: Tensor) -> Terms:
        """`weight` [D + L, classes] is the linear layer's, or some of its columns, centred."""
        size = windows.values.shape[-1]
        direct = 0.0 if windows.even is None else windows.even @ weight[size:]
        return Terms(windows.attention[..., None], windows.values @ weight[:size], direct)

    def contributions(self, windows: Attended, context: Context | None, scale: float) -> Tensor:
        """Each token's share of its window's served logits, over a temperature. [W, T, labels]"""
        attention, evidence, direct = self.terms(windows, self.served(self.output.weight.T))
        terms = Terms(attention, evidence / scale, direct / scale)
        if context is None:
            return attention * terms.evidence
        effect = effects(attention, terms.evidence, windows.mask, context) + terms.direct
        if not self.multi_label:
            effect = over_rivals(effect, terms.total + self.served(self.output.bias) / scale)
        return adding_up_to(terms.total, effect, attention)


class OrderedHead(Head):
    """It also learns, for each level, whether a text is above it. So a far miss costs more."""

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        levels, given = logits[:, : self.labels].softmax(1), targets[:, : self.labels]
        gaps = levels.cumsum(1) * given.sum(1, keepdim=True) - given.cumsum(1)
        return super().loss(logits, targets) + gaps.square().sum(1)  # the ranked probability score


class MultiLabelHead(Head):
    """A sigmoid for each label, and so attention for each label. With n the window's length:

        e_tl    = w_l · v_t
        a_tl    = softmax over the text's tokens t of (log(max(a_t, 0) + 1 / n) + weight + e_tl)
        logit_l = sum(a_tl e_tl) + b_l

    Under one attention for all labels, a page about billing would drown one sentence about
    delivery.
    """

    multi_label = True
    focus = 1.0  # how far evidence draws attention. Training raises it from 0.

    def _by_label(self, windows: Attended, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The scores of attention, and the evidence. Both are [W, T, classes]."""
        attention, values, claim, mask, _ = windows
        kept = self.dropout(torch.ones_like(values[:, :1]))  # the same features for every token
        evidence = (values * kept) @ weight
        # The encoder can thus raise a token, but cannot hide one from a label.
        shared = (attention.relu() + 1 / mask.sum(1, keepdim=True)).log()
        shared = (shared + claim[:, None]).masked_fill(~mask, -torch.inf)
        return shared[..., None] + self.focus * evidence, evidence

    def forward(self, windows: Attended) -> tuple[Tensor, Tensor]:
        scores, evidence = self._by_label(windows, self.output.weight.T)
        return (scores.softmax(1) * evidence).sum(1) + self.output.bias, scores.logsumexp(1)

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(1)

    def centred(self, logits: Tensor) -> Tensor:
        return logits

    def scope_margin(self, logits: Tensor) -> Tensor:
        return -logits[:, -1]

    def terms(self, windows: Attended, weight: Tensor) -> Terms:
        scores, evidence = self._by_label(windows, weight)
        return Terms(scores.softmax(1), evidence)


# By the kind of question. One under another learns all its labels together, and is held to its
# parent's answer only when it is served.
HEADS = {"single": Head, "multi": MultiLabelHead, "ordered": OrderedHead, "under": Head}
