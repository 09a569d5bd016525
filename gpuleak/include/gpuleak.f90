! Marks for gpuleak: call gpuleak_mark("step") at the top of each iteration.
! Untraced, a call is one test of a cached pointer. Before glibc 2.34, link with -ldl.
module gpuleak
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: gpuleak_mark

  interface
    type(c_funptr) function dlsym(handle, name) bind(c, name="dlsym")
      import
      type(c_ptr), value :: handle
      character(kind=c_char), intent(in) :: name(*)
    end function
  end interface

  abstract interface
    subroutine recorder(name) bind(c)
      import
      character(kind=c_char), intent(in) :: name(*)
    end subroutine
  end interface

contains

  subroutine gpuleak_mark(name)
    character(*), intent(in) :: name
    type(c_funptr), save :: address = c_null_funptr
    logical, save :: has_looked = .false.
    procedure(recorder), pointer :: record
    if (.not. has_looked) then
      address = dlsym(c_null_ptr, "gpuleak_record_mark" // c_null_char)
      has_looked = .true.
    end if
    if (c_associated(address)) then
      call c_f_procpointer(address, record)
      call record(trim(name) // c_null_char)
    end if
  end subroutine
end module
