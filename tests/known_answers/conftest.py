def pytest_configure(config):
    config.addinivalue_line(
        "markers",
        "certifies(*parts): a part gives the released results if all tests with its mark pass",
    )
