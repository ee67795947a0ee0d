"""One peer's quantile delta mapping, as a process: PEER VARIABLE OBSERVED PAST FUTURE OUTPUT.

The three inputs are on one grid and calendar, without gaps, in K or mm/day. The peers pin older
libraries than climens may have, so `CLIMENS_PEERS_PYTHON` can name the Python that has them.
"""

import sys
import warnings

import numpy as np
import xarray as xr


def with_cmethods(observed, past, future, is_rain):
    from cmethods import adjust

    kind = "*" if is_rain else "+"
    found = adjust("quantile_delta_mapping", observed, past, future, n_quantiles=250, kind=kind)
    return found[future.name]


def with_xsdba(observed, past, future, is_rain):
    import xsdba

    if is_rain:
        jitter = xsdba.processing.jitter_under_thresh
        observed, past, future = (jitter(x, "0.01 mm/d") for x in (observed, past, future))
    whole_years = len(np.unique(observed.time.dt.month)) == 12
    group = xsdba.Grouper("time.dayofyear", window=31) if whole_years else "time"
    trained = xsdba.QuantileDeltaMapping.train(
        observed, past, nquantiles=50, group=group, kind="*" if is_rain else "+"
    )
    return trained.adjust(future)


def with_ibicus(method, observed, past, future, is_rain):
    import ibicus.debias

    debiaser = getattr(ibicus.debias, method).from_variable("pr" if is_rain else "tas")
    debiaser.running_window_step_length = 31  # ISIMIP's default of 1 takes 31 times as long
    if method == "QuantileDeltaMapping":
        debiaser.running_window_over_years_of_cm_future_step_length = 9
    if method == "QuantileDeltaMapping" and len(np.unique(observed.time.dt.month)) < 12:
        debiaser.running_window_mode = False  # one season
    scale = 86400 if is_rain else 1
    series = (observed, past, future)
    arrays = [x.values.reshape(len(x), -1, 1).astype(float) / scale for x in series]
    dates = [np.array(list(x.indexes["time"].strftime("%Y-%m-%d")), "M8[D]") for x in series]
    times = dict(zip(("time_obs", "time_cm_hist", "time_cm_future"), dates, strict=True))
    found = debiaser.apply(*arrays, progressbar=False, failsafe=True, **times)
    return future.copy(data=(found * scale).reshape(future.shape).astype("f4"))


PEERS = {
    "cmethods": with_cmethods,
    "xsdba": with_xsdba,
    "ibicus-QDM": lambda *given: with_ibicus("QuantileDeltaMapping", *given),
    "ibicus-ISIMIP": lambda *given: with_ibicus("ISIMIP", *given),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    np.random.seed(0)
    peer, name, *inputs, output = sys.argv[1:]
    observed, past, future = (xr.open_dataset(path)[name].load() for path in inputs)
    adjusted = PEERS[peer](observed, past, future, name == "pr").transpose(*future.dims)
    adjusted.attrs = future.attrs
    adjusted.astype("f4").to_dataset(name=name).to_netcdf(output)
