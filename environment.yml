# Everything, with xESMF for the patch method, and CDO and NCO for the tests.
name: climens
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - cdo
  - cf-units
  - cf_xarray
  - cftime
  - distributed
  - esmf=*=nompi*
  - matplotlib-base>=3.11
  - nco
  - numba
  - numpy
  - scipy
  - xarray
  - xesmf
  - pip
  # pip brings netCDF4 and h5py. conda-forge's ESMF and CDO need netCDF-C 4.9.3, whose build there
  # starts a shell for every file that it opens, and complains under cron.
  - pip:
      - -e .[test]
