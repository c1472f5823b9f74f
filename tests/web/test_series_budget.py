from tests.support import dgx

# What 12 adapters add through ethtool's ioctl, which a tree of files cannot answer.
PAUSE_AND_DISCARD_SERIES = 12 * 9


def test_a_dgx_stays_under_2500_series(tree, make_gpus, serve):
    dgx.add_dgx(tree)
    exporter = serve(*tree.flags, gpus=make_gpus(*dgx.GPUS))
    total = len(dgx.whole_scrape(tree, exporter).samples) + PAUSE_AND_DISCARD_SERIES
    print(total, "series")
    assert total < 2500
