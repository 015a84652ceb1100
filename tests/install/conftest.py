import pytest


@pytest.fixture
def alerts():
    """One severe alert in each of three minutes, from 10:00 on 15 March 2024."""
    return "".join(
        f"03/15/2024-10:0{minute}:00.0  [**] [1:7:1] Проба [**] [Priority: 1] {{TCP}} 192.0.2.9:1 -> 192.0.2.1:80\n"
        for minute in range(3)
    )
