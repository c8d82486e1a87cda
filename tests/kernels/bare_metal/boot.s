# A boot sector that enters 64-bit mode, enables AVX-512 and runs the program at 2 MiB.
        .code16
        .global _start
_start: cli
        xor     %ax, %ax
        mov     %ax, %ds
        mov     %ax, %es
        mov     $0x1000, %di            # page tables: the first GiB maps to itself
        mov     $0x3000, %cx
        rep stosb
        movl    $0x2003, 0x1000
        movl    $0x3003, 0x2000
        mov     $0x3000, %di
        mov     $0x83, %eax
        mov     $512, %cx
page:   mov     %eax, (%di)
        add     $0x200000, %eax
        add     $8, %di
        loop    page
        mov     $0x1000, %eax
        mov     %eax, %cr3
        mov     $0x40620, %eax          # PAE, SSE, XSAVE
        mov     %eax, %cr4
        mov     $0xc0000080, %ecx       # long mode
        rdmsr
        or      $0x100, %eax
        wrmsr
        lgdt    table
        mov     $0x80000023, %eax       # paging, protection, floating point
        mov     %eax, %cr0
        ljmp    $8, $long

        .code64
long:   mov     $0xd, %eax
        xor     %ecx, %ecx
        cpuid
        xor     %ecx, %ecx
        xor     %edx, %edx
        and     $0x600e7, %eax          # x87, SSE, AVX, AVX-512 and AMX state, if there is any
        xsetbv

        mov     $0x200000, %edi         # read the sectors that follow this one from the ATA disk
        mov     $1, %ebx
sector: mov     %ebx, %eax
        or      $0xe0000000, %eax
        shl     $8, %rax
        or      $1, %rax
        bts     $45, %rax               # six registers: count, address, drive, and the command
        mov     $0x1f2, %dx
field:  out     %al, %dx
        shr     $8, %rax
        inc     %dx
        cmp     $0x1f8, %dx
        jne     field
        dec     %dx
ready:  in      %dx, %al
        test    $8, %al
        jz      ready
        mov     $0x1f0, %dx
        mov     $256, %ecx
        rep insw
        inc     %ebx
        cmp     $SECTORS, %ebx
        jbe     sector
        mov     $0x200000, %eax
        jmp     *%rax

gdt:    .quad   0, 0x00209a0000000000
table:  .word   15
        .long   gdt
        .org    510
        .word   0xaa55
