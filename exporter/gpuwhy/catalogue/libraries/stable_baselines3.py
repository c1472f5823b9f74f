from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, Row, Scope

_DOCS = "https://stable-baselines3.readthedocs.io/en/master/guide/"
LIBRARY = Library(
    "stable_baselines3",
    (
        Row(
            "in_turn",
            call=r"stable_baselines3/common/vec_env/dummy_vec_env.py:step_wait",
            pattern=Pattern.SIMULATOR,
            link=f"{_DOCS}vec_envs.html",
            fix="the environments step one after another: if a step takes over a millisecond and cores are free, pass"
            " vec_env_cls=SubprocVecEnv to make_vec_env, under `if __name__ == '__main__':`",
        ),
    ),
    does=None,
    scopes={Scope.EVALUATING: r"stable_baselines3/common/evaluation.py:evaluate_policy"},
    shown_by=r"stable_baselines3/common/vec_env/subproc_vec_env.py:.*",
    link=f"{_DOCS}vec_envs.html",
    fixes={
        Pattern.FEW_WORKERS: "the workers are environments: raise n_envs, and lower n_steps by the same factor; that"
        " changes the results"
    },
)
