"""What the tests share: builders of synthetic inputs, and slow, obvious oracles."""
