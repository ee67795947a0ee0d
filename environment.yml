# Everything, with ESMF for curvilinear grids and meshes, and CDO and NCO for the tests.
name: climens
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - cdo
  - cf-units
  - cf_xarray
  - cftime
  - distributed
  - esmf=*=nompi*
  - h5py
  - matplotlib-base>=3.11
  - nco
  - netcdf4
  - numba
  - numpy
  - scipy
  - xarray
  - xesmf
  - pip
  - pip:
      - -e .[test]
