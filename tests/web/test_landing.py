from gpuwhy.model.gpu import Gpus
from gpuwhy.model.window import History, SourceState, Window
from gpuwhy.web.landing import landing_page


def test_a_reason_stays_text():
    history = History(name="nvml", state=SourceState.FAILED, reason="<script>\udcff")
    assert "<td>&lt;script&gt;\\xff" in landing_page(Window(0, 30, {Gpus: history}))
