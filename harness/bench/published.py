"""What the STEP paper (arXiv 2603.18103, section V) reports, in percent."""

ATTACKS = ("sinetone", "pbsm", "emoback", "jingleback", "natural", "trojanroom", "ultrasonic")
MAIN = ("speakers", "xvector")
"""The task and model of Tables III and IV, and of the ablation."""


def _by_attack(*values: float | None) -> dict[str, float | None]:
    return dict(zip((*ATTACKS, "mean"), values, strict=True))


ATTACK_SUCCESS = _by_attack(99.20, 95.80, 100.00, 97.00, 100.00, 97.90, 100.00, 98.56)
ACCURACY_DROP = _by_attack(0.52, 1.05, 0.76, 0.58, 0.52, 0.27, 0.99, 0.67)

BY_DETECTOR = {
    "auroc": {
        "strip": _by_attack(99.97, 91.61, 76.56, 88.42, 100.00, 76.23, 99.97, 90.39),
        "neo": _by_attack(48.91, 49.82, 50.16, 50.17, 50.14, 50.44, 47.27, 49.56),
        "scale-up": _by_attack(50.05, 50.00, 50.01, 50.00, 50.00, 50.01, 49.99, 50.01),
        "teco": _by_attack(8.82, 16.40, 13.02, 21.04, 10.34, 4.77, 85.36, 22.82),
        "paper": _by_attack(99.97, 97.34, 97.65, 94.96, 99.85, 95.67, 100.00, 97.92),
        "step-p": _by_attack(89.52, None, 94.37, None, None, 94.04, None, None),
        "step-b": _by_attack(99.84, None, 56.61, None, 99.86, 58.13, None, None),
    },
    "eer": {
        "strip": _by_attack(0.77, 14.51, 29.67, 18.97, 0.12, 30.19, 0.52, 13.54),
        "neo": _by_attack(51.10, 50.18, 49.84, 49.83, 49.86, 49.56, 52.74, 50.44),
        "scale-up": _by_attack(49.95, 50.00, 49.99, 50.00, 50.00, 49.99, 50.01, 49.99),
        "teco": _by_attack(90.84, 84.22, 86.45, 78.80, 88.10, 95.59, 15.71, 77.10),
        "paper": _by_attack(0.51, 8.47, 6.78, 8.13, 0.31, 7.53, 0.06, 4.54),
        "step-p": _by_attack(17.47, None, 6.60, None, None, 6.56, None, None),
        "step-b": _by_attack(0.94, None, 45.30, None, 0.30, 43.91, None, None),
    },
}

BY_VICTIM = {
    ("speakers", "xvector", "paper"): (97.92, 4.54),
    ("speakers", "ecapa", "paper"): (98.32, 3.59),
    ("commands", "xvector", "paper"): (97.5, 4.4),
    ("commands", "cnn", "paper"): (92.6, 10.6),
    ("commands", "rnn", "paper"): (91.5, 11.7),
    ("verification", "dvector", "paper"): (99.8, 1.2),
}
"""The mean AUROC and EER, by task, model and method."""
