// LLVM's disassembler and printer behind a C interface. LLVM's own C interface hides opcodes and operands.
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;

struct Session {
  const Target *Machine;
  MCRegisterInfo *Registers;
  MCInstrInfo *Opcodes;
  MCSubtargetInfo *Subtarget;
  MCContext *Context;
  MCInstPrinter *Printer;
  std::string Answer;
};

extern "C" Session *open_session(const char *Name, const char *Features, bool Aliases) {
  InitializeAllTargetInfos();
  InitializeAllTargetMCs();
  InitializeAllDisassemblers();
  std::string Error;
  auto *S = new Session{TargetRegistry::lookupTarget(Name, Error)};
  if (!S->Machine)
    return nullptr;
  S->Registers = S->Machine->createMCRegInfo(Name);
  S->Opcodes = S->Machine->createMCInstrInfo();
  S->Subtarget = S->Machine->createMCSubtargetInfo(Name, "", Features);
  MCAsmInfo *Syntax = S->Machine->createMCAsmInfo(*S->Registers, Name, MCTargetOptions());
  S->Context = new MCContext(Triple(Name), Syntax, S->Registers, S->Subtarget);
  S->Printer = S->Machine->createMCInstPrinter(Triple(Name), Syntax->getAssemblerDialect(), *Syntax,
                                               *S->Opcodes, *S->Registers);
  if (!Aliases)
    S->Printer->applyTargetSpecificCLOption("no-aliases");
  return S;
}

// Three lines: the opcode, its operands and its text. Nothing unless the bytes are exactly one
// instruction whose behaviour is defined.
extern "C" const char *disassemble(Session *S, const uint8_t *Bytes, size_t Count) {
  // A disassembler remembers Thumb's IT blocks, so each call gets a new one.
  std::unique_ptr<MCDisassembler> Decoder(S->Machine->createMCDisassembler(*S->Subtarget, *S->Context));
  MCInst Inst;
  uint64_t Size = 0;
  if (Decoder->getInstruction(Inst, Size, {Bytes, Count}, 0, nulls()) != MCDisassembler::Success ||
      Size != Count)
    return nullptr;
  S->Answer.clear();
  raw_string_ostream Out(S->Answer);
  Out << S->Opcodes->getName(Inst.getOpcode()) << '\n';
  for (const MCOperand &Operand : Inst) {
    if (Operand.isReg())
      Out << (Operand.getReg() ? S->Registers->getName(Operand.getReg()) : "-") << ' ';
    else
      Out << '#' << (Operand.isImm() ? Operand.getImm() : 0) << ' ';
  }
  Out << '\n';
  // A few decoders leave out operands that the printer goes on to read. SystemZ's printer counts them.
  while (!S->Subtarget->getTargetTriple().isSystemZ() &&
         Inst.getNumOperands() < S->Opcodes->get(Inst.getOpcode()).getNumOperands())
    Inst.addOperand(MCOperand::createImm(0));
  S->Printer->printInst(&Inst, 0, "", *S->Subtarget, Out);
  return S->Answer.c_str();
}

// A line for each opcode, with how it touches memory. TableGen infers that, so its records do not show it.
extern "C" const char *memory_accesses(Session *S) {
  S->Answer.clear();
  raw_string_ostream Out(S->Answer);
  for (unsigned Opcode = 0; Opcode < S->Opcodes->getNumOpcodes(); ++Opcode) {
    const MCInstrDesc &Desc = S->Opcodes->get(Opcode);
    Out << S->Opcodes->getName(Opcode) << ' ' << (Desc.mayLoad() ? "r" : "") << (Desc.mayStore() ? "w" : "")
        << '\n';
  }
  return S->Answer.c_str();
}
