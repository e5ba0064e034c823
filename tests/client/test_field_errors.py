"""A refusal says which field it is about, by the same name through the bus and through a gateway."""

import pytest

import pipeline
from pipeline.errors import FieldError
from tests.support.hub import free_port


@pytest.mark.parametrize("way", ["run_dir", "url"])
def test_a_refusal_names_its_field(module_hub, way):
    def field_of(act, *arguments, **options):
        with pytest.raises(FieldError) as refusal:
            act(*arguments, **options)
        return refusal.value.field

    with pipeline.connect(getattr(module_hub, way)) as client:
        taken, other = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        client.add_source(taken, way)
        assert field_of(client.add_source, taken, "new") == "addr"
        assert field_of(client.add_source, other, way) == "label"
        assert field_of(client.add_source, other, "new", clock="nobody") == "clock"
        assert field_of(client.recorder().start, "run", duration_s=0) == "duration_s"
        name = str(module_hub.run_dir) if way == "run_dir" else ".hidden"
        assert field_of(client.recorder().start, name) == "path"
        assert field_of(client.trigger().set, "v", kind="width", longer_s=2, shorter_s=1) == "shorter_s"
