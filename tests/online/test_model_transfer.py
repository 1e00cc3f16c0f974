import pytest
from fixtures.models import create_untrained_model

from rgbt_mpt.errors import BadInputError
from rgbt_mpt.online.model_transfer import compute_digest, install_model, serialize_model
from rgbt_mpt.online.state_directory import ModelStore

CORRUPTIONS = {
    "parent directory": (
        lambda bundle: [*bundle, ("../escaped", b"x")],
        "must be unique and among",
    ),
    "pickle": (lambda bundle: [*bundle, ("thermal.pt", b"x")], "must be unique and among"),
    "duplicate": (lambda bundle: [*bundle, bundle[0]], "must be unique and among"),
    "no manifest": (lambda bundle: bundle[1:], r"model\.yaml"),
    "truncated": (lambda bundle: [(name, data[:999]) for name, data in bundle], "cannot be loaded"),
}


@pytest.fixture
def store(tmp_path, settings):
    store = ModelStore(tmp_path / "received")
    store.promote_model(create_untrained_model(tmp_path / "model", settings))
    return store


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_invalid_bundle_leaves_the_current_model(store, settings, tmp_path, corruption):
    corrupt, expected_error = CORRUPTIONS[corruption]
    bundle, paths = serialize_model(store.current), set(tmp_path.rglob("*"))
    with pytest.raises(BadInputError, match=expected_error):
        install_model(corrupt(bundle), compute_digest(corrupt(bundle)), store, settings, {})
    assert set(tmp_path.rglob("*")) == paths and serialize_model(store.current) == bundle


def test_digest_mismatch_is_rejected(store, settings):
    with pytest.raises(BadInputError, match="digest mismatch"):
        install_model(serialize_model(store.current), "0", store, settings, {})
