"""The teacher: a pretrained encoder that is too slow to ship, and labels the photographs."""

from collections.abc import Sequence

import timm
import torch
from timm.layers.norm import LayerNorm2d
from torch import Tensor, nn
from torch.nn import functional

from edgecrack_runtime.arrays import RgbImage
from tools.bundled_model.scenes.canvas import Array

ENCODER, ENCODER_LICENCE = "convnext_tiny.fb_in22k", "Apache-2.0"
NORMALISATION = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
FROZEN = ("stem", "stages_0", "conv_dw")
"""On a CPU, the gradients of these parts of the encoder would take 40% of a training step."""
ENCODER_RATE = 0.2
"""The encoder's learning rate, as a share of the decoder's."""
WIDTH = 48


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Teacher(nn.Module):
    """Takes RGB from 0 to 255, and returns logits at stride 2.

    It has ConvNeXt's first three stages, which see hundreds of pixels, and a feature pyramid.
    """

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            ENCODER, pretrained=pretrained, features_only=True, out_indices=(0, 1, 2)
        )
        for name, parameter in self.encoder.named_parameters():
            parameter.requires_grad = not any(part in name for part in FROZEN)
        self.laterals = nn.ModuleList(
            nn.Sequential(LayerNorm2d(width), nn.Conv2d(width, WIDTH, 1))
            for width in (96, 192, 384)
        )
        self.refine = nn.ModuleList(
            nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, padding=1), LayerNorm2d(WIDTH), nn.GELU())
            for _ in range(2)
        )
        # The encoder's first stage is frozen, so the decoder has its own view of fine detail.
        self.detail = nn.Sequential(
            nn.Conv2d(3, 16, 4, 2, 1), nn.GELU(), nn.Conv2d(16, WIDTH, 4, 2, 1)
        )
        head = nn.Conv2d(WIDTH, 4, 3, padding=1)
        assert head.bias is not None
        nn.init.constant_(head.bias, -3)
        self.head = nn.Sequential(head, nn.PixelShuffle(2))

    def forward(self, image: Tensor) -> Tensor:
        """Unlike RIFT-E, it is three to four times as fast in BF16 on a CPU that has it."""
        mean, std = 255 * image.new_tensor(NORMALISATION)[..., None, None]
        with torch.autocast(image.device.type, torch.bfloat16, _has_bf16(image.device)):
            image = (image - mean) / std
            levels = zip(self.laterals, self.encoder(image), strict=True)
            fine, middle, features = (lateral(level) for lateral, level in levels)
            for refine, level in zip(self.refine, (middle, fine + self.detail(image)), strict=True):
                features = refine(level + functional.interpolate(features, None, 2.0, "bilinear"))
            logits: Tensor = self.head(features).float()
        return logits

    def optimizer(self, weight_decay: float) -> torch.optim.Optimizer:
        """A group's `share` is its share of the learning rate."""
        groups = [
            {"params": part.parameters(), "share": ENCODER_RATE if part is self.encoder else 1}
            for part in self.children()
        ]
        return torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=weight_decay, fused=True)

    @torch.inference_mode()
    def predict(self, image: RgbImage, scales: Sequence[float]) -> Array:
        """Each pixel's mean probability of crack over `scales`. Every other one is mirrored."""
        plain = torch.tensor(image[None]).to(next(self.parameters())).permute(0, 3, 1, 2)
        views = []
        for index, scale in enumerate(scales):
            size = [16 * round(scale * side / 16) for side in image.shape[:2]]
            mirror = [3] if index % 2 else []
            resized = functional.interpolate(plain, size, mode="bilinear", antialias=True)
            logits = self(resized.flip(mirror)).flip(mirror)
            views.append(functional.interpolate(logits, image.shape[:2], mode="bilinear")[0, 0])
        return torch.stack(views).sigmoid().mean(dim=0).cpu().numpy()
