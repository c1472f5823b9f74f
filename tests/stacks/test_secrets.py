"""Every secret here is made up."""

import json
import random
import string

import pytest

from gpuwhy.history.documents import parse_account, stored_text
from gpuwhy.model.secrets import without_secrets
from gpuwhy.sources.stacks.frames import condense
from gpuwhy.sources.stacks.py_spy import Thread
from tests.history.accounts import made_up_account

KEY = "q7Xk2Lw9Zr4Tb8Nc3Vd6Hf1Jm5"


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ('data = load_dataset(name, token="swordfish")', 'data = load_dataset(name, token="***")'),
        ("wandb.login(key='swordfish')", "wandb.login(key='***')"),
        ('ftp.login("me", "sword fish")', 'ftp.login("***", "***")'),
        ('get(url, headers={"Authorization": "Bearer fish"})', 'get(url, headers={"Authorization": "***"})'),
        ('post(url, json={"token": "fish"})', 'post(url, json={"token": "***"})'),
        ('post(url, headers={"X-Api-Key": "fish"})', 'post(url, headers={"X-Api-Key": "***"})'),
        ('os.environ["MY_TOKEN"] = "fish"; go()', 'os.environ["MY_TOKEN"] = "***"; go()'),
        ('db_password = os.getenv("PW", "it\\"s")', 'db_password = os.getenv("PW", "***")'),
        ('send(api_token="fish", push_token="fish")', 'send(api_token="***", push_token="***")'),
        ('send(upload_token="fish")', 'send(upload_token="***")'),
        ('connect("postgres://me:fish@db/runs")', 'connect("postgres://***@db/runs")'),
        ('get("https://store/a.tar?sig=fish&n={n}")', 'get("https://store/a.tar?sig=***&n={n}")'),
        (f'track("xx_{KEY}", "loss")', 'track("***", "loss")'),
        (f"track(step)  # was {KEY}", "track(step)  # was ***"),
        ('os.environ["PGPASSWORD"] = "fish"', 'os.environ["PGPASSWORD"] = "***"'),
        ('os.system("PGPASSWORD=fish psql -h db")', 'os.system("PGPASSWORD=*** psql -h db")'),
        ('connect("db", dbPassword="fish", authToken="fish")', 'connect("db", dbPassword="***", authToken="***")'),
        ('TOKEN: str = "fish"', 'TOKEN: str = "***"'),
        ('os.environ.get("STORE_KEY", "fish")', 'os.environ.get("STORE_KEY", "***")'),
        ('run(["hf", "download", "--token", "fish"])', 'run(["hf", "download", "--token", "***"])'),
        ('if password == "fish":', 'if password == "***":'),
        ('get(url, auth=("me", "fish"), verify="ca.pem")', 'get(url, auth=("***", "***"), verify="ca.pem")'),
        ('connect("postgres://me:f@i/sh@db/runs")', 'connect("postgres://***@db/runs")'),
        ('system("curl -s -u me:fish http://store/a")', 'system("curl -s -u *** http://store/a")'),
        ('track("glpat-abcdefghij_klmnop-qr")', 'track("glpat-***")'),
        ('client(secret="""cut of', 'client(secret="""***'),
    ],
)
def test_a_secret_is_masked(line, shown):
    assert without_secrets(line) == without_secrets(shown) == shown


@pytest.mark.parametrize(
    "line",
    [
        'batch = tokenizer(text, return_tensors="pt", padding="max_length").to("cuda")',
        'tokenizer.pad_token = "[PAD]"; ids = batch["token_type_ids"]',
        'frame.sort_values("author", key=len, sort_key="name")',
        'push(token=os.environ["HF_TOKEN"])',
        'torch.save(model.state_dict(), f"checkpoints/ResNet50x4Backbone_epoch{n}.pt")',
        'load("meta-llama/Llama-3.1-8B-Instruct", "Qwen2VLForConditionalGeneration")',
        "keep = mask&valid==1; y = x*W1+b1+W2+b2+W3+b3+skip + YOLOv8CSPDarknet(x)",
        'load_dataset("allenai/c4", "en", split="train", use_auth_token=True)',
        'torch.load(os.path.join(pwd, "/home/login/ckpt.pt"), map_location="cpu")',
        "model = Wav2Vec2ForCTC(T5ForConditionalGeneration)  # it's slow",
    ],
)
def test_other_text_stays(line):
    assert without_secrets(line) == line


@pytest.mark.parametrize(("letters", "length"), [(string.ascii_letters + string.digits, 32), ("0123456789abcdef", 40)])
def test_random_keys_are_masked_without_a_name_that_gives_them_away(letters, length):
    chance = random.Random(0)
    lines = [f'track("{"".join(chance.choices(letters, k=length))}")' for _ in range(500)]
    assert set(map(without_secrets, lines)) == {'track("***")'}


def test_the_sampler_never_passes_one_on_and_a_stored_one_is_not_shown():
    line = f'track({"0, " * 62}"{KEY}")'  # The cut at 200 characters falls inside the key.
    thread = Thread(tid=1, is_first=True, samples=[(("/train.py", 1, "<module>"),)])
    assert condense([thread], lambda file: (file, [line]))["frames"][0]["source"].endswith('0, "***")')
    stored = json.loads(stored_text(made_up_account("1")))
    stored["findings"][0]["code"][0]["source"] = f'track("{KEY}")'
    assert parse_account(json.dumps(stored)).findings[0].code[0].source == 'track("***")'
