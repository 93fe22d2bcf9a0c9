"""Following a refusal's advice."""

import pytest

import vqakit as vk


def offered(call, *arguments, **options):
    """What each of a refusal's suggestions gives."""
    with pytest.raises(vk.InputError) as caught:
        call(*arguments, **options)
    assert caught.value.suggestions
    assert all(repr(each["columns"]) in str(caught.value) for each in caught.value.suggestions if "columns" in each)
    return [call(*arguments, **(options | each)) for each in caught.value.suggestions]
