from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, Row

_DOCS = "https://gymnasium.farama.org/api/"
LIBRARY = Library(
    "gymnasium",
    (
        Row(
            "render",
            call=r"gym(nasium)?/envs/.*:_?render\w*",
            pattern=Pattern.SIMULATOR,
            beats=("gymnasium.in_turn", "stable_baselines3.in_turn"),
            link=f"{_DOCS}env/#gymnasium.Env.render",
            fix="unless the policy learns from the pictures, make the training environment without render_mode, and"
            " render or record only a few episodes; for MuJoCo's pictures, set MUJOCO_GL=egl",
        ),
        Row(
            "make",
            call=r"gym(nasium)?/envs/registration.py:make",
            pattern=Pattern.SIMULATOR,
            link=f"{_DOCS}env/#gymnasium.Env.reset",
            fix="make the environment once, and call reset() for each episode",
        ),
        Row(
            "in_turn",
            call=r"gym(nasium)?/vector/sync_vector_env.py:step\w*",
            pattern=Pattern.SIMULATOR,
            link=f"{_DOCS}vector/",
            fix="the environments step one after another: if a step takes over a millisecond and cores are free,"
            " SyncVectorEnv -> AsyncVectorEnv; for cheaper ones, use make_vec(vectorization_mode='vector_entry_point')"
            " where there is one, which draws other random numbers",
        ),
    ),
    packages=("gymnasium", "gym"),
    shown_by=r"gym(nasium)?/vector/async_vector_env.py:.*",
    link=f"{_DOCS}vector/",
    fixes={Pattern.FEW_WORKERS: "the workers are environments: run more of them, which changes the size of a rollout"},
)
