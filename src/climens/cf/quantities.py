"""The table of physical quantities. `recognition.recognise` finds a variable's row."""

from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Literal

from climens.cf.vertical import Level

CELSIUS, MM_PER_DAY = "degC", "mm day-1"
FREEZING_SEA = -1.9
"""Sea water of ordinary salinity freezes at about this, in degC."""

Support = Literal["real", "amount", "fraction", "count", "freezing"]
Direction = Literal["", "up", "down"]
Extreme = Literal["", "maximum", "minimum"]
Component = Literal["", "east", "north", "x", "y"]


@dataclass(frozen=True)
class Quantity:
    """What a variable measures. The three `names` are patterns, in lower case."""

    key: str
    """CMIP's name where it has one; empty for a variable that is not recognised."""
    description: str
    names: str = ""
    standard_names: str = ""
    long_names: str = ""
    units: str = ""
    """Those of `possible` and `bounds`. `Units` has both in a field's working units."""
    possible: tuple[float, float] = (-inf, inf)
    """No real value lies outside, at any place, height or step, nor in a model's noise."""
    support: Support = "real"
    bounds: tuple[float, float] = (-inf, inf)
    """Where a distribution ends: `support` says why."""
    changes_in_proportion: bool = False
    """Change is a ratio, as of rain, and not a difference, as of temperature."""
    accumulates: bool = False
    """A rate, which files may hold as an amount over some time."""
    direction: Direction = ""
    """In which a flux counts as positive."""
    downward_names: str = ""
    upward_names: str = ""
    """Variables that count in that direction, whatever their attributes say."""
    component: Component = ""
    """Of a horizontal vector. `x` and `y` lie along the grid's own axes."""
    is_circular: bool = False
    """An angle, which must be averaged as a unit vector."""
    is_category: bool = False
    is_difference: bool = False
    """An anomaly, a change, an error or a spread: it has no offset and no bounds."""
    family: str = ""
    """Quantities of one family may stand in for each other."""
    is_general: bool = False
    """The row holds many quantities, so it does not show that two variables differ."""
    doubtful_percent: tuple[float, float] | None = None
    """A file in `%` whose largest value lies in this range holds fractions of one."""
    standard_name: str = ""
    """The variable's own."""
    level: Level | None = None
    """The variable's own, if it is known."""
    extreme: Extreme | None = ""
    """Of maxima or minima over time, except those of air temperature; None if it is unknown."""

    @property
    def statistic(self) -> str:
        """`maximum` or `minimum` for any extreme over time, and otherwise empty."""
        return self.extreme or {"tasmax": "maximum", "tasmin": "minimum"}.get(self.key, "")

    @property
    def label(self) -> str:
        """As messages name it."""
        return f"{self.extreme or ''} {self.description}".strip()

    @property
    def is_precipitation(self) -> bool:
        """Whether it is rain or snow that falls, and not an anomaly of it."""
        return self.key in ("pr", "prc", "prl", "prsn") and not self.is_difference


_amount = partial(Quantity, support="amount", bounds=(0, inf), changes_in_proportion=True)
_fraction = partial(Quantity, units="1", possible=(-0.08, 1.09), support="fraction", bounds=(0, 1))
_temperature = partial(Quantity, units=CELSIUS, possible=(-98.9, 70), family="temperature")
# The wettest minute on record brought 38 mm. Spectral models and splines undershoot zero.
_water = partial(_amount, units=MM_PER_DAY, possible=(-0.9, 60_000), accumulates=True)
_flux = partial(Quantity, units="W m-2", possible=(-4000, 6000), accumulates=True)
_radiation = partial(_flux, possible=(-60, 2200), support="amount", bounds=(0, inf))
_positive = partial(Quantity, support="amount", bounds=(0, inf), is_general=True)
_velocity = partial(Quantity, units="m s-1", possible=(-900, 900))
_surface_wind = partial(_velocity, possible=(-98.9, 98.9))
_AIR = "air_temperature"

# Of rows with one standard name, the last is for variables that no other name identifies.
# fmt: off
_ROWS = (
    _amount("tasrange", "daily range of temperature", "tasrange|dtr", f"{_AIR}(_range)?",
        ".*temperature.range.*", units=CELSIUS, possible=(-8.9, 98.9)),
    _positive("degree_days", "degree days", "[gh]dd|.*degree_?days?",
        "integral_.*air_temperature_(excess|deficit).*", ".*degree.days.*"),
    _temperature("tasmax", "daily maximum temperature",
        r"tasmax|tmax|tmx|tx([xn](etccdi)?)?|mx2t\d*|t2m_?max|tmmx|trefhtmx|trefmxav", _AIR,
        r"(?!.*\bmin).*\bmax(imum)?\b.*temperature.*", family="maximum temperature"),
    _temperature("tasmin", "daily minimum temperature",
        r"tasmin|tmin|tmn|tn([xn](etccdi)?)?|mn2t\d*|t2m_?min|tmmn|trefhtmn|trefmnav", _AIR,
        r"(?!.*\bmax).*\bmin(imum)?\b.*temperature.*", family="minimum temperature"),
    _fraction("tasskew", "place of the mean in the daily range", "tasskew", possible=(-inf, inf)),
    _temperature("tdps", "dew point", "tdps|d2m|2d|tdew|t2mdew|tdmean", "dew_point_temperature",
        ".*dew.?point temperature.*", possible=(-200, 60), family="dew point"),
    _temperature("tas", "near-surface air temperature",
        "tas|t2m?|2t|tg|tmean|tavg|tave|trefht|temp2", _AIR,
        r".*(\b2 ?m\b|\b2 met(re|er)|surface air|near.surface).*temperature.*"),
    _temperature("ta", "air temperature", "ta|air", _AIR, possible=(-190, 98.9)),
    _temperature("air", "air temperature", "", _AIR, possible=(-190, 98.9), is_general=True),
    _temperature("tos", "sea surface temperature", "tos|sst|ssta|sosstsst|analysed_sst",
        "sea_surface_(foundation_)?temperature", ".*sea.surface.temperature.*",
        possible=(-80, 60), support="freezing", bounds=(FREEZING_SEA, inf)),
    _temperature("tsl", "soil temperature", "tsl|tsoi|stl[1-4]", "(soil|surface)_temperature",
        possible=(-98.9, 98.9), family="soil"),
    _temperature("ts", "surface temperature", "ts|skt", "surface_temperature",
        possible=(-98.9, 98.9)),
    _temperature("thetao", "sea water temperature", "thetao|votemper",
        "sea_water_(potential_|conservative_)?temperature", possible=(-8.9, 60)),
    _water("prsn", "snowfall", "prsn|sf|snowfall",
        "(lwe_(thickness_of_)?)?snowfall_(flux|rate|amount)"),
    _water("prc", "convective precipitation", "prc|cp|precc|cprat",
        "(lwe_(thickness_of_)?)?convective_(precipitation|rainfall)_(flux|rate|amount)",
        "(mean )?convective precipitation.*"),
    _water("prl", "large-scale precipitation", "precl|lsp|mlspr",
        "(lwe_(thickness_of_)?)?(stratiform|large_scale)_(precipitation|rainfall)_.*",
        "(mean )?large.scale (\\(stable\\) )?precipitation.*"),
    _water("pr", "precipitation",
        r"pr(hmax)?|pre|pr?cp|apcp|precip(?!itable).*|prate|prect|ppt|tp|m?tpr|(avg_)?tprate|rr|rain.*",
        "(?!tendency|.*(convective|stratiform|large_scale)).*(precipitation|rainfall)_(flux|rate|amount)",
        ".*(precipitation|rainfall).*"),
    Quantity("evspsbl", "evaporation", "evspsbl|evap|aet",
        "(lwe_thickness_of_)?water_evapo(transpi)?ration_(flux|amount)", units=MM_PER_DAY,
        possible=(-500, 500), accumulates=True, direction="up", downward_names="e|ie|mer|avg_ie"),
    Quantity("evspsblpot", "potential evaporation", "evspsblpot|pet|et[o0]",
        "water_potential_evaporation_(flux|amount)", ".*(potential|reference) evapo.*",
        units=MM_PER_DAY, possible=(-500, 500), accumulates=True, direction="up",
        downward_names="pev|mper|avg_pevr"),
    _water("mrro", "runoff", "mrros?|ro|sro|runoff", "(surface_)?runoff_(flux|amount)",
        possible=(-900, 60_000)),
    _amount("snw", "snow amount", "snw|swe", "(lwe_thickness_of_)?surface_snow_amount",
        ".*snow.water.equivalent.*",
        units="kg m-2", possible=(-8.9, inf)),
    _amount("snd", "snow depth", "snd|sde|snod", "surface_snow_thickness", units="m",
        possible=(-0.9, inf)),
    _amount("sithick", "sea-ice thickness", "sithick|sit|sivol", "sea_ice_thickness", units="m",
        possible=(-0.9, inf)),
    _amount("mrsos", "moisture in a layer of soil", "mrso[sl]",
        "mass_content_of_water_in_soil_layer", units="kg m-2", possible=(-8.9, inf)),
    _amount("mrso", "soil moisture", "mrso", "mass_content_of_water_in_soil", units="kg m-2",
        possible=(-8.9, inf)),
    _fraction("swvl", "soil moisture by volume", r"swvl\d|soilw",
        "volume_fraction_of_condensed_water_in_soil", ".*volumetric soil (water|moisture).*",
        possible=(-0.01, 1.09)),
    _amount("lai", "leaf area index", "lai(_[hl]v)?|tlai", "leaf_area_index",
        ".*leaf area index.*", units="1", possible=(-0.09, inf)),
    _amount("swh", "wave height", "swh|vhm0", "sea_surface_.*wave_significant_height",
        ".*significant (wave )?height.*", units="m", possible=(-0.09, inf)),
    _amount("prw", "water vapour path", "prw|tcwv|pr_wtr", "atmosphere_mass_content_of_water_vapor",
        units="kg m-2", possible=(-8.9, 300)),
    # Models are supersaturated over Antarctica and aloft, since they measure against water or ice.
    _fraction("hurs", "relative humidity", "hurs(min|max)?|rh2m?|rhs|hu",
        "relative_humidity", ".*(surface|2 ?m).*relative humidity.*", possible=(-0.2, 2),
        family="humidity", doubtful_percent=(0, 1.5)),
    _fraction("hur", "relative humidity", "hur|rh|rhum|relhum", "relative_humidity",
        ".*relative humidity.*", possible=(-0.2, 2), family="humidity",
        doubtful_percent=(0.3, 1.2)),
    _amount("huss", "specific humidity", "huss?|shum|q2m?|qv2m|sh2", "specific_humidity",
        ".*specific humidity.*", units="1", possible=(-0.01, 0.1)),
    _fraction("cl", "cloud cover of one layer", "[lmh]cc|cld(low|med|hgh)|cl[lmh]",
        "(low|medium|high)_type_cloud_area_fraction", "(low|medium|high) cloud.*",
        doubtful_percent=(0, 1.01)),
    _fraction("clt", "cloud cover", "clt|tcc|tcdc|cld|cldtot", "cloud_area_fraction",
        ".*cloud (cover|fraction|amount).*", doubtful_percent=(0, 1.01)),
    _fraction("siconc", "sea-ice concentration", "siconca?|sic|icec|aice|ice_conc|icefrac",
        "sea_ice_area_fraction", r".*\bice.(concentration|area fraction|cover).*",
        doubtful_percent=(0.1, 1.01)),
    _fraction("snc", "snow cover", "snc|snowc", "surface_snow_area_fraction",
        r".*\bsnow cover\b.*", doubtful_percent=(0.5, 1.01)),
    _fraction("prsnratio", "share of snow in precipitation", "prsnratio"),
    _fraction("fraction", "a fraction", "sftlf|sftof|lsm|t[xn][19]0p(etccdi)?",
        "(?!tendency).*(area_fraction(_in_atmosphere_layer)?|albedo)", is_general=True,
        doubtful_percent=(0.98, 1.0)),
    Quantity("psl", "sea-level pressure", "psl|msl|slp|mslp|prmsl",
        "air_pressure_at_(mean_)?sea_level", ".*sea.level.pressure.*", units="hPa",
        possible=(800, 1200)),
    Quantity("ps", "surface pressure", "ps|sp|psfc|psurf", "surface_air_pressure",
        ".*surface pressure", units="hPa", possible=(250, 1200)),
    Quantity("zg", "height", "zg|z|hgt|gh|z3|geopot|geopotential(_height)?",
        "geopotential(_height)?", units="m", possible=(-3000, 1e6)),
    _amount("sfcWind", "wind speed",
        "sfcwind(max)?|si10|10si|wspd|ws(10m?)?|wind_?speed|wsgsmax|i10fg|10fg|fg10",
        "wind_speed(_of_gust)?", ".*wind speed.*", units="m s-1", possible=(-0.9, 900)),
    _surface_wind("uas", "eastward surface wind", "uas|u10|10u|u10m", "eastward_wind",
        component="east", family="eastward wind"),
    _surface_wind("vas", "northward surface wind", "vas|v10|10v|v10m", "northward_wind",
        component="north", family="northward wind"),
    _velocity("ua", "eastward wind", "ua|u|uwnd|ugrd", "(eastward|x|grid_eastward)_wind",
        component="east", family="eastward wind"),
    _velocity("va", "northward wind", "va|v|vwnd|vgrd", "(northward|y|grid_northward)_wind",
        component="north", family="northward wind"),
    Quantity("direction", "a direction", "wd|wdir|wind_?dir(ection)?|mwd|mdts|mdww|dd",
        ".*_(from|to)_direction|direction_of_.*", r".*\bdirection\b.*", units="degree",
        possible=(-360, 720), is_circular=True),
    _radiation("rsds", "downwelling shortwave radiation", "rsds|ssrd|msdwswrf|avg_sdswrf|fsds|qq",
        "surface_downwelling_shortwave_flux(_in_air)?", ".*downward solar.*surface.*",
        changes_in_proportion=True),
    _radiation("rlds", "downwelling longwave radiation", "rlds|strd|msdwlwrf|avg_sdlwrf|flds"
        "|dlwrf",
        "surface_downwelling_longwave_flux(_in_air)?", possible=(-60, 900)),
    _radiation("rlut", "outgoing longwave radiation", "rlut|olr|flut|ulwrf",
        "toa_outgoing_longwave_flux|toa_net_(up|down)ward_longwave_flux", possible=(-60, 900),
        direction="up", downward_names="ttr|mtnlwrf|avg_tnlwrf"),
    _radiation("rsus", "upwelling shortwave radiation", "rsus",
        "surface_upwelling_shortwave_flux(_in_air)?"),
    _radiation("rlus", "upwelling longwave radiation", "rlus|ulwrf",
        "surface_upwelling_longwave_flux(_in_air)?", ".*upward longwave.*surface.*"),
    _radiation("rsdt", "incoming shortwave radiation", "rsdt|tisr", "toa_incoming_shortwave_flux"),
    _radiation("rsut", "outgoing shortwave radiation", "rsut", "toa_outgoing_shortwave_flux"),
    _radiation("rss", "net shortwave radiation", "rss|ssr|msnswrf|avg_snswrf|fsns",
        "surface_net_(up|down)ward_shortwave_flux", direction="down", upward_names="nswrs"),
    _radiation("rst", "net shortwave radiation at the top of the atmosphere",
        "rst|tsr|mtnswrf|avg_tnswrf|fsnt", "toa_net_(up|down)ward_shortwave_flux",
        direction="down"),
    _flux("rls", "net longwave radiation", "rls|str|msnlwrf|avg_snlwrf",
        "surface_net_(up|down)ward_longwave_flux", direction="down", downward_names="str",
        upward_names="flns|nlwrs"),
    _flux("hfls", "latent heat flux", "hfls|lhtfl|lhflx", "surface_(up|down)ward_latent_heat_flux",
        direction="up", downward_names="slhf|mslhf|avg_slhtf"),
    _flux("hfss", "sensible heat flux", "hfss|shtfl|shflx",
        "surface_(up|down)ward_sensible_heat_flux", direction="up",
        downward_names="sshf|ishf|msshf|avg_ishf"),
    Quantity("tau", "wind stress", "tau[uv]o?", "surface_downward_(eastward|northward|x|y)_stress",
        direction="down", upward_names="[uv]flx", is_general=True),
    Quantity("so", "salinity", "sos?|sss|salt|salinity|psal|sosaline|vosaline",
        "sea_(surface|water)_(practical_|absolute_|reference_)?salinity", ".*salinity.*",
        units="0.001", possible=(-8.9, 450), support="amount", bounds=(0, inf)),
    Quantity("count", "a count",
        r"(fd|su|id|tr|[cw]sdi|gsl)etccdi|(cdd|cwd|r\d+mm)(etccdi)?|wet|frs|\w+_days",
        "number_of_.*|spell_length_of_.*", r"(.*\b)?number of .*", possible=(-0.9, inf),
        support="count", bounds=(0, inf), is_general=True),
    _positive("positive", "a quantity that is never negative",
        "dis(24)?|sund|cape|blh|zmla|mlotst|chl(os|or_a)?|od550aer|aod|(rx[15]day|sdii)(etccdi)?",
        "(mass|mole)_(concentration|fraction)_of_.*|duration_of_sunshine|.*_optical_thickness.*"
        "|water_volume_transport_in_river_channel|sea_water_speed|visibility_in_air"
        "|.*_(mixed|boundary)_layer_thickness.*|.*_convective_available_potential_energy",
        "snow depth|.*(river discharge|streamflow|sunshine duration).*"),
    Quantity("category", "a category", "slt|tvh|tvl|ptype|lccs_class|basin",
        "area_type|soil_type|region|land_cover(_lccs)?|.*status_flag|quality_flag",
        is_category=True),
)
# fmt: on
QUANTITIES = {row.key: row for row in _ROWS}
TEMPERATURE = _temperature("temperature", "temperature", possible=(-190, 98.9), is_general=True)
"""Whatever else is in units of temperature."""
UNKNOWN = Quantity("", "an unrecognised quantity", is_general=True)
