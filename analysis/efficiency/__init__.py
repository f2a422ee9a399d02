"""Sample efficiency and effective robustness of the series of an efficiency study."""
