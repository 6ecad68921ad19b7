from collections import Counter

import pytest

from sclre.data.groups import read_groups
from sclre.data.manifest import grouping, manifests
from sclre.errors import DataError

FINE = ["oak_tree", "NA", "007", "café"]
EXPECTED = {"oak_tree": "None", "NA": "None", "007": "rest, mixed", "café": "rest, mixed"}


def read(tmp_path, content):
    path = tmp_path / "groups.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_groups(path, FINE)


@pytest.mark.parametrize(
    "text",
    [
        'oak_tree,None\nNA,None\n007,"rest, mixed"\ncafé,"rest, mixed"\n',
        "\ufeffitem;bin\r\ncafé;rest, mixed\r\n007;rest, mixed\r\nNA;None\r\noak_tree;None",
        "My bins, 2027\n\nitem\tbin\n Oak Tree \t None\n\t\nna\tNONE\n007\trest, mixed\n"
        "CAFE\u0301\tRest, Mixed\n",
        ";item;bin;why\n;oak_tree;None;x\n;NA;None\n;NA;None\n;007;rest, mixed\n;café;rest, mixed",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("NA,a\noak_tre,b\n", "line 2.*Did you mean 'oak_tree'"),
        ("NA,a\nNA,b\n", "line 2: 'NA' is in both 'a' and 'b'"),
        ("NA,a\n007,\n", "line 2: '007' has no superclass"),
        ("NA,a\n007,b\n", "no superclass for 'oak_tree', 'café'"),
        ("NA,a\n007,a\ncafé,a\noak_tree,a", "one superclass only"),
        ("a,NA\nb,007\n", "fine class in the first column"),
        ("", "no row"),
        ("café,a".encode("cp1252"), "UTF-8"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, content)


def test_every_grouping_lists_its_sources_fine_classes_in_order():
    for manifest in manifests().values():
        for name in manifest.datasets:
            assert list(grouping(name)) == manifest.fine_classes
            if name[-2] == "-":
                assert len(set(grouping(name).values())) == int(name[-1])


def test_cifar100_4_is_the_authors_grouping():
    groups = grouping("cifar100-4")
    assert Counter(groups.values()) == {
        "mammals": 30,
        "non-mammals": 20,
        "nature": 20,
        "artifacts": 30,
    }
    assert (groups["whale"], groups["crab"], groups["road"]) == (
        "mammals",
        "non-mammals",
        "artifacts",
    )
