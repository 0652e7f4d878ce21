"""Our layer against torch-geometric's HGTConv, with the same weights."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from phenorisk.embeddings.devices import mixed_precision
from phenorisk.embeddings.hgt import HGTLayer, Wiring
from tests.embeddings.reference_layer import ReferenceLayer

DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=[pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
    ),
]
SENDER_TYPES = [0, 0, 1, 2]


def random_case(seed, inputs, heads, sizes, edges, device="cpu"):
    torch.manual_seed(seed)
    layer = HGTLayer(inputs, 12, heads, len(sizes), SENDER_TYPES)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    starts = torch.tensor([0, *sizes]).cumsum(0)
    edge_type = torch.randint(len(SENDER_TYPES), (edges,))
    sender = torch.tensor(SENDER_TYPES)[edge_type]
    source = starts[sender] + torch.randint(10**6, (edges,)) % torch.tensor(sizes)[sender]
    arcs = torch.stack([source, torch.randint(sum(sizes), (edges,)), edge_type]).unique(dim=1)
    arcs = arcs[:, torch.randperm(arcs.shape[1])]
    return layer.to(device), torch.randn(sum(sizes), inputs).to(device).requires_grad_(), arcs.to(device)


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    inputs=st.sampled_from([12, 7]),
    heads=st.sampled_from([1, 3]),
    sizes=st.lists(st.integers(1, 9), min_size=3, max_size=3),
    edges=st.integers(1, 150),
)
def test_output_and_gradients_equal_hgtconv(device, seed, inputs, heads, sizes, edges):
    layer, x, arcs = random_case(seed, inputs, heads, sizes, edges, device)
    reference = ReferenceLayer(inputs, 12, heads, 3, SENDER_TYPES).to(device)
    layer, reference, x = layer.double(), reference.double(), x.double()
    wiring = Wiring.of(*arcs, sizes)
    ours, theirs = layer(x, wiring), reference.with_weights_of(layer, x, wiring)
    torch.testing.assert_close(ours, theirs)
    direction, wanted = torch.randn_like(ours), [x, *layer.parameters()]
    torch.testing.assert_close(
        *(torch.autograd.grad(out, wanted, direction, materialize_grads=True) for out in (ours, theirs))
    )


@pytest.mark.parametrize("share", [0.5, 1])
def test_a_hidden_edge_is_as_good_as_absent(share):
    layer, x, arcs = random_case(0, 12, 3, [5, 6, 7], 60)
    hidden = torch.rand(arcs.shape[1]) < share
    masked = layer(x, Wiring.of(*arcs, [5, 6, 7]), hidden)
    removed = layer(x, Wiring.of(*arcs[:, ~hidden], [5, 6, 7]))
    torch.testing.assert_close(masked, removed)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.square().sum(), x) for out in (masked, removed)), atol=1e-3, rtol=1e-4
    )


@pytest.mark.parametrize("device", DEVICES)
def test_mixed_precision_stays_close(device):
    layer, x, arcs = random_case(1, 12, 3, [5, 6, 7], 60, device)
    wiring = Wiring.of(*arcs, [5, 6, 7])
    with mixed_precision(torch.device(device)):
        rough = layer(x, wiring)
    exact = layer(x, wiring)
    assert (rough - exact).norm() < 0.03 * exact.norm()
