"""The whole network: embed, encode each window, join the windows, classify."""

from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from attnserve.models._networks.contributions import Context, adding_up_to, effects, over_rivals
from attnserve.models._networks.encoder import Encoder, EncoderOutput
from attnserve.models._networks.prototypes import Prototypes

SMALLEST_SQUARE = 1e-6  # of a token's evidence, whose log is taken


class WindowBatch(NamedTuple):
    """B texts in W windows of up to T tokens."""

    inputs: dict[str, Tensor]  # the embedding's arguments, which are also the graph's inputs
    mask: Tensor  # [W, T] false on padding
    membership: Tensor  # [B, W] true where the window is part of the text

    def directions(self, x: Tensor) -> Tensor:
        """Of each text's summed vectors. [W, T, E] -> [B, E], of length 1"""
        return functional.normalize(self.membership.float() @ x.sum(1))

    def fading(self, reach: int | None) -> Tensor:
        """[W, T]: the log of what a token's attention is divided by, for its place in its text."""
        lengths = self.membership * self.mask.sum(1)  # [B, W]
        offsets = ((lengths.cumsum(1) - lengths) * self.membership).sum(0)
        places = offsets[:, None] + torch.arange(self.mask.shape[1], device=self.mask.device)
        return ((places / (reach or torch.inf)) ** 4).log1p()


class Terms(NamedTuple):
    """A window's `explained` logits are the sum of their product over the tokens, and the bias."""

    attention: Tensor  # [W, T, 1], or with several labels [W, T, classes]
    evidence: Tensor  # [W, T, classes]

    @property
    def total(self) -> Tensor:
        return (self.attention * self.evidence).sum(1, keepdim=True)


class Classifier(nn.Module):
    multi_label = False

    def __init__(
        self,
        embedding: nn.Module,
        encoder: Encoder,
        classes: int,
        dropout: float,
        context: Context | None,
        reach: int | None = None,
    ) -> None:
        """`embedding` is any module that turns a batch's `inputs` into vectors [W, T, E].

        Without a `context`, as in formats 1 and 2, a contribution is attention times evidence.
        With a `reach`, attention fades after that many tokens of a text.
        """
        super().__init__()
        self.embedding, self.encoder, self.context, self.reach = embedding, encoder, context, reach
        self.dropout = nn.Dropout(dropout)
        # Linear, so that a logit splits exactly into one term for each token.
        self.head = nn.Linear(encoder.output_size, classes)
        # The power of its evidence with which a token draws attention. It is fitted, not descended.
        self.sharpness = nn.Parameter(torch.zeros(()), requires_grad=False)
        self.prototypes: Prototypes | None = None  # fitted after training
        self.off_topic_head: nn.Linear | None = None

    @torch.no_grad()
    def set_last_class_apart(self) -> None:
        """An abstain label is learned as one more class. From here on it is only a signal."""
        weight, bias, self.off_topic_head = self.head.weight, self.head.bias, deepcopy(self.head)
        for head, part in ((self.head, slice(-1)), (self.off_topic_head, slice(-1, None))):
            head.weight, head.bias = (nn.Parameter(p[part].clone()) for p in (weight, bias))

    def forward(self, batch: WindowBatch) -> Tensor:
        return self.logits(self.embedding(**batch.inputs), batch)

    def logits(self, x: Tensor, batch: WindowBatch) -> Tensor:
        """[W, T, E] -> [B, classes]"""
        return self.classify(self.encode(x, batch), batch)

    def classify(self, windows: EncoderOutput, batch: WindowBatch) -> Tensor:
        logits: Tensor = self.head(self.dropout(joined(windows, batch)))
        return logits

    def encode(self, x: Tensor, batch: WindowBatch, by_evidence: bool = True) -> EncoderOutput:
        def prior(values: Tensor) -> Tensor:
            return self.sharpness * by_evidence * self.salience(values) - batch.fading(self.reach)

        wanted = self.reach or (by_evidence and self.sharpness)
        windows: EncoderOutput = self.encoder(x, batch.mask, prior if wanted else None)
        return windows

    def whole_head(self) -> tuple[Tensor, Tensor]:
        """The weight [D, classes] and the bias, centred, with any abstain label, as in training."""
        heads = [self.head, *filter(None, [self.off_topic_head])]
        weight, bias = torch.cat([h.weight for h in heads]), torch.cat([h.bias for h in heads])
        return self.explained(weight.T), self.explained(bias)

    @torch.no_grad()
    def salience(self, values: Tensor) -> Tensor:
        """The log of how much each token says, for any class or against it. -> [W, T]

        A gradient through it would teach the network to stake each text on one word.
        """
        weight, bias = self.whole_head()
        squares = (values @ weight + bias).square().mean(-1)
        return (squares + SMALLEST_SQUARE).log() / 2

    def window_signals(self, x: Tensor, batch: WindowBatch) -> dict[str, Tensor]:
        """Of familiarity, each [W]."""
        signals: dict[str, Tensor] = {}
        if self.prototypes:
            signals = self.prototypes(batch.inputs, x, batch.mask)
        if self.off_topic_head:
            signals["scope_margin"] = self._scope_margin(x, batch, self.off_topic_head)
        return signals

    def _scope_margin(self, x: Tensor, batch: WindowBatch, off_topic: nn.Linear) -> Tensor:
        """The best class's logit less the abstain label's."""
        pooled = self.encode(x, batch).pooled
        margin: Tensor = (self.head(pooled) - off_topic(pooled)).amax(1)
        return margin

    def signals(self, x: Tensor, batch: WindowBatch) -> dict[str, Tensor]:
        """Each [B]: the mean of a text's windows, by their lengths."""
        lengths = batch.membership * batch.mask.sum(1).float()  # [B, W]
        windows = self.window_signals(x, batch)
        return {name: lengths @ signal / lengths.sum(1) for name, signal in windows.items()}

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def explained(self, logits: Tensor) -> Tensor:
        """What contributions add up to. Centring changes no probability: log p - mean(log p)."""
        return logits - logits.mean(-1, keepdim=True)

    def terms(self, windows: EncoderOutput, mask: Tensor) -> Terms:
        evidence = windows.values @ self.explained(self.head.weight.T)
        return Terms(windows.attention[..., None], evidence)

    def contributions(self, x: Tensor, batch: WindowBatch, temperature: float = 1.0) -> Tensor:
        """Each token's share of its window's `explained` logits. -> [W, T, classes]"""
        attention, evidence = self.terms(self.encode(x, batch), batch.mask)
        terms = Terms(attention, evidence / temperature)
        if self.context is None:
            return attention * terms.evidence
        effect = effects(*terms, batch.mask, self.context)
        if not self.multi_label:
            effect = over_rivals(effect, terms.total + self.head.bias / temperature)
        return adding_up_to(terms.total, effect, attention)


def joined(windows: EncoderOutput, batch: WindowBatch) -> Tensor:
    """Each text's pooled values. -> [B, D]"""
    shares = windows.weight.where(batch.membership, -torch.inf).softmax(-1)  # [B, W]
    return shares @ windows.pooled
