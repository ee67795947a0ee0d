"""The default method: the NNGP across runs for the forced change, and across months for weather.

| Module | Step of docs/default-method.md |
|---|---|
| `climates` | 1. what each model, and the observations, did in the training period |
| `families` | 2. which models are relatives |
| `weights` | 3 and 4. the amplitude of the trend, the kernel, and the weights |
| `blocks`, `reduced` | 5. each run's smoothed change |
| `forced`, `shared` | 6 to 8. the weighted change, the signals that runs share, and the errors |
| `weather`, `remainder` | 9. the observed weather, and the part of it that the members predict |
| `predictor`, `method` | the monthly projection, and the method as the commands see it |
"""
