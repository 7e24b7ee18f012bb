"""The two networks as plain PyTorch modules. Needs torch, which the `train` extra brings.

Each is an encoder: it takes a vector for each token, and says how to pool them.

    embedding, encoder = nn.Embedding(5000, 32), TextRNNAtt(32)
    head = nn.Linear(encoder.output_size, 3)
    logits = head(encoder(embedding(ids), mask=ids != 0).pooled)
"""

from attnserve.models._networks.encoder import EncoderOutput
from attnserve.models._networks.mixed_attention import MixedAttention
from attnserve.models._networks.textrnn_att import TextRNNAtt

__all__ = ["EncoderOutput", "MixedAttention", "TextRNNAtt"]
