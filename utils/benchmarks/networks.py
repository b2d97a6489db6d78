"""The benchmark's models: real architectures with seeded random weights and fixed shapes."""

from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
import transformers
from torch import Tensor, nn

Network = tuple[nn.Module, tuple[Tensor, ...]]


class Lambda(nn.Module):  # type: ignore[misc]
    """A function of its inputs, with the modules whose weights it uses."""

    def __init__(self, function: Callable[..., object], *parts: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.parts = nn.ModuleList(parts)

    def forward(self, *inputs: Tensor) -> object:
        return self.function(*inputs)


def conv(inputs: int, outputs: int, size: int = 3) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, padding=size // 2), nn.ReLU())


def super_resolution() -> Network:
    """The sub-pixel convolutional network, which triples the size of a luminance plane."""
    layers = conv(1, 64, 5), conv(64, 64), conv(64, 32), nn.Conv2d(32, 9, 3, padding=1)
    return nn.Sequential(*layers, nn.PixelShuffle(3)), (torch.rand(1, 1, 224, 224),)


def classifier(name: str, **options: object) -> Network:
    return torchvision.models.get_model(name, **options), (torch.randn(1, 3, 224, 224),)


def resnet(depth: int) -> Network:
    """Random branches at full scale would amplify rounding errors far more than trained ones."""
    return classifier(f"resnet{depth}", zero_init_residual=True)


def unet_level(inputs: int, width: int, depth: int) -> nn.Module:
    encode = nn.Sequential(conv(inputs, width), conv(width, width))
    if depth == 0:
        return encode
    below = nn.Sequential(
        nn.MaxPool2d(2),
        unet_level(width, 2 * width, depth - 1),
        nn.ConvTranspose2d(2 * width, width, 2, stride=2),
    )
    join = Lambda(lambda skip: torch.cat([skip, below(skip)], 1), below)
    return nn.Sequential(encode, join, conv(2 * width, width), conv(width, width))


def unet() -> Network:
    return nn.Sequential(unet_level(3, 32, 3), nn.Conv2d(32, 2, 1)), (torch.rand(1, 3, 128, 128),)


def bert() -> Network:
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    model = transformers.BertModel(config, add_pooling_layer=False)
    tokens = torch.randint(config.vocab_size, (1, 128))
    encode = Lambda(lambda ids, mask: model(ids, attention_mask=mask).last_hidden_state, model)
    return encode, (tokens, torch.ones_like(tokens))


def vit() -> Network:
    config = transformers.ViTConfig(
        hidden_size=192, num_attention_heads=3, intermediate_size=768, num_labels=1000
    )
    model = transformers.ViTForImageClassification(config)
    return Lambda(lambda image: model(image).logits, model), (torch.randn(1, 3, 224, 224),)


def decoder_step(model: transformers.GPT2LMHeadModel) -> nn.Module:
    """Maps tokens and each layer's keys and values to the last logits and the longer cache."""

    def step(tokens: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = model(tokens, past_key_values=cache, logits_to_keep=1).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    return Lambda(step, model)


def gpt2() -> Network:
    config = transformers.GPT2Config()
    past = (torch.randn(1, config.n_head, 127, 64) for _ in range(2 * config.n_layer))
    token = torch.randint(config.vocab_size, (1, 1))
    return decoder_step(transformers.GPT2LMHeadModel(config)), (token, *past)


def bilstm() -> Network:
    lstm = nn.LSTM(128, 256, num_layers=2, bidirectional=True)
    tag = nn.Linear(512, 32)
    return Lambda(lambda rows: tag(lstm(rows)[0]), lstm, tag), (torch.randn(100, 1, 128),)


def mlp() -> Network:
    layers = nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 8)
    return nn.Sequential(*layers), (torch.randn(1, 64),)


def keyword_spotter() -> Network:
    """Separable convolutions in time over a second of mel features, as in MatchboxNet."""
    layers: list[nn.Module] = [nn.Conv1d(40, 64, 11, stride=2, padding=5), nn.ReLU()]
    for size in (13, 15, 17):
        along_time = nn.Conv1d(64, 64, size, padding=size // 2, groups=64, bias=False)
        layers += [along_time, nn.Conv1d(64, 64, 1), nn.BatchNorm1d(64), nn.ReLU()]
    layers += [nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, 12)]
    return nn.Sequential(*layers), (torch.randn(1, 40, 101),)


NETWORKS: dict[str, Callable[[], Network]] = {
    "super-resolution": super_resolution,
    "resnet-18": lambda: resnet(18),
    "resnet-50": lambda: resnet(50),
    "u-net": unet,
    "mobilenet-v2": lambda: classifier("mobilenet_v2"),
    "efficientnet-b0": lambda: classifier("efficientnet_b0"),
    "convnext-tiny": lambda: classifier("convnext_tiny"),
    "bert-minilm": bert,
    "vit-tiny": vit,
    "gpt2-step": gpt2,
    "bilstm": bilstm,
    "mlp": mlp,
    "keyword-spotter": keyword_spotter,
}


def adopt_statistics(norm: nn.Module, inputs: tuple[Tensor]) -> None:
    channels = inputs[0].transpose(0, 1).flatten(1)
    variance = channels.var(1)
    norm.running_mean = channels.mean(1)
    # The floor keeps an idle channel from amplifying rounding errors.
    norm.running_var = variance + variance.mean()


def imitate_training(model: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    """Gives a fresh model the properties of a trained one that timing and checking rely on.

    Constant vectors would let an engine drop a bias or a scale. Without real statistics in
    batch normalisation, the signal fades until the output no longer depends on the input.
    """
    for parameter in model.parameters():
        if parameter.min() == parameter.max():
            parameter.data += 0.05 * torch.randn_like(parameter)
    norms = [part for part in model.modules() if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(adopt_statistics) for norm in norms]
    with torch.no_grad():
        model.eval()(*inputs)
    for hook in hooks:
        hook.remove()


def export(model: nn.Module, inputs: tuple[Tensor, ...], path: Path, **options: object) -> None:
    """Writes one ONNX file, which appears only when it is complete."""
    partial = path.with_suffix(".partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        torch.onnx.export(model, inputs, partial, opset_version=18, dynamo=False, **options)
    partial.replace(path)


def build(name: str, path: Path) -> None:
    torch.manual_seed(0)
    model, inputs = NETWORKS[name]()
    imitate_training(model, inputs)
    export(model, inputs, path)
