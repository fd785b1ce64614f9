import numpy as np
import pytest
from scipy import signal
from scipy.special import expit

torch = pytest.importorskip("torch", reason="needs the train extra")

import onnxruntime  # noqa: E402

from lobemr.training.config import MDGRU, NONEWNET, SHARP  # noqa: E402
from lobemr.training.methods import METHODS  # noqa: E402
from lobemr.training.networks.mdgru import MdGru, MdGruLayer  # noqa: E402
from lobemr.training.networks.nonewnet import NoNewNet  # noqa: E402
from lobemr.training.recipes import read_recipe  # noqa: E402


def published_widths(recipe):
    (config,) = read_recipe(recipe, {"data": "data", "output": "run"}).stages.values()
    return config.widths


def parameters_of(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("dimensions", "channels", "count"),
    [(2, 1, 765_692), (2, 2, 767_036), (2, 4, 769_724), (3, 1, 8_005_820), (3, 2, 8_019_932)],
)
def test_md_gru_has_the_published_number_of_parameters(dimensions, channels, count):
    assert parameters_of(MdGru(dimensions, channels, 6, published_widths("network-1"))) == count


def test_the_3d_unet_has_the_published_number_of_parameters():
    assert parameters_of(NoNewNet(3, 1, 2, published_widths("astley-3d"))) == 14_490_600


def convolved(kernels, line):
    return np.array(
        [
            sum(signal.correlate(c, k, "same", "direct") for c, k in zip(line, kernel, strict=True))
            for kernel in kernels
        ]
    )


def naive_layer(layer, image):
    """One direction, one step and one formula at a time."""
    outputs = []
    for axis in range(1, image.ndim):
        for backward in (False, True):
            direction = 2 * (axis - 1) + backward
            (wz, wr, w), (uz, ur, u), biases = (
                np.split(parameter[direction].detach().numpy(), 3)
                for parameter in (layer.input_kernels, layer.state_kernels, layer.biases)
            )
            bz, br, b = (bias.reshape(-1, *[1] * (image.ndim - 2)) for bias in biases)
            lines = np.moveaxis(image, axis, 0)
            h = np.zeros((len(w), *lines.shape[2:]))
            states = [None] * len(lines)
            for t in range(len(lines))[:: -1 if backward else 1]:
                x = lines[t]
                z = expit(convolved(wz, x) + convolved(uz, h) + bz)
                r = expit(convolved(wr, x) + convolved(ur, h) + br)
                c = np.tanh(convolved(w, x) + b + r * convolved(u, h))
                states[t] = h = z * h + (1 - z) * c
            outputs.append(np.stack(states, axis))
    return np.mean(outputs, axis=0)


def naive_md_gru(network, image):
    for depth, (layer, mixing) in enumerate(zip(network.recurrent, network.mixing, strict=True), 1):
        weights, bias = mixing.weight.detach().flatten(1).numpy(), mixing.bias.detach().numpy()
        image = (naive_layer(layer, image).T @ weights.T + bias).T
        if depth < len(network.mixing):
            image = np.tanh(image)
    return image


def shaken(network):
    """No bias stays at 0 or 1, where a misplaced one would not show."""
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return network.eval()


@pytest.mark.parametrize("shape", [(8, 8), (7, 10), (7, 8, 7)])
def test_md_gru_equals_a_naive_transcription_of_its_formulas(shape):
    torch.manual_seed(0)
    network = shaken(MdGru(len(shape), 2, 3, [2, 3, 2]).double())
    images = torch.randn(2, 2, *shape, dtype=torch.float64)
    expected = naive_md_gru(network, images[1].numpy())
    np.testing.assert_allclose(network(images)[1].detach(), expected, atol=1e-10)


def test_gates_start_open_and_only_their_kernels_get_gaussian_drop_connect():
    torch.manual_seed(0)
    layer = MdGruLayer(2, 16, 16)
    assert layer.biases[:, :32].eq(1).all() and not layer.biases[:, 32:].any()
    factors = layer._drop_connect(torch.ones_like(layer.state_kernels))
    assert factors[:, :32].mean().item() == pytest.approx(1, abs=0.05)
    assert factors[:, :32].std().item() == pytest.approx(1, abs=0.05)
    assert factors[:, 32:].eq(1).all()
    image = torch.randn(1, 16, 4, 4)
    assert not torch.equal(layer(image), layer(image))
    assert torch.equal(layer.eval()(image), layer(image))


def test_md_gru_in_mixed_precision_stays_near_full_precision():
    torch.manual_seed(0)
    network, image = MdGru(2, 1, 3, [4, 4, 4]).eval(), torch.randn(1, 1, 12, 12)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = network(image)
    torch.testing.assert_close(mixed.float(), network(image), atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("family", "widths", "shape"),
    [
        (MDGRU, [3, 4, 5], (3, 2, 9, 14)),
        (NONEWNET, [2, 4, 6], (2, 1, 12, 20)),
        (NONEWNET, [2, 4], (1, 1, 6, 8, 10)),
    ],
)
def test_the_onnx_form_is_the_same_network_at_any_size(family, widths, shape):
    torch.manual_seed(0)
    method, dimensions = METHODS[family], len(shape) - 2
    network = shaken(method.network(dimensions, shape[1], 3, widths))
    session = onnxruntime.InferenceSession(method.as_onnx(network, (shape[1], *[16] * dimensions)))
    inputs = torch.randn(shape)
    (scores,) = session.run(None, {"input": inputs.numpy()})
    np.testing.assert_allclose(scores, network(inputs).detach(), atol=1e-4)


@pytest.mark.parametrize("network", [SHARP, NONEWNET])
def test_a_layer_two_cells_deep_learns_alike_in_bfloat16(network):
    torch.manual_seed(0)
    layers = METHODS[network].network(3, 1, 2, [16, 16]).modules()
    *_, layer = (at for at in layers if getattr(at, "kernel_size", 0) == (3, 3, 3))
    inputs = torch.randn(2, layer.in_channels, 2, 4, 4)
    gradients = []
    for reduced in (False, True):
        with torch.autocast("cpu", torch.bfloat16, reduced):
            loss = layer(inputs).float().square().mean()
        gradients += torch.autograd.grad(loss, layer.weight)
    torch.testing.assert_close(*gradients, rtol=0, atol=0.05 * gradients[0].abs().max())
