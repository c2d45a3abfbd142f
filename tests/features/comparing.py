"""Features as other tools compute them, and how far ours lie from those."""

import torch
from PIL import Image
from torchvision import transforms

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BILINEAR = transforms.Resize(224)
BICUBIC = transforms.Resize(224, transforms.InterpolationMode.BICUBIC)


def through_pillow(patches, resize, mean, std):
    steps = transforms.Compose([resize, transforms.ToTensor(), transforms.Normalize(mean, std)])
    return torch.stack([steps(Image.fromarray(patch)) for patch in patches])


def error(ours, theirs):
    """The largest relative error of any patch."""
    assert ours.shape == theirs.shape
    return float(((ours - theirs).norm(dim=1) / theirs.norm(dim=1)).max().detach())
